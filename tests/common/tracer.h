/* A child in a hot loop, for a parent that attaches to it in mid-run. */
#pragma once

#include <sys/ptrace.h>
#include <sys/user.h>

#include "harness.h"

extern const char loop_start[], loop_store[], loop_end[];

static volatile struct {
	long rounds, stop;
} *shared;

static ONE_COPY void tracee_loop(void)
{
	asm volatile("loop_start:" TICK "lea 1(%%rdx), %%rdx; nop; nop;"
		     "loop_store: incq %0;"
		     "cmpq $0, %1; je loop_start;"
		     "loop_end:"
		     : "+m"(shared->rounds)
		     : "m"(shared->stop)
		     : "rdx", TICK_CLOBBERS);
}

/* Waits until the child has made another hot run. */
static inline void let_run(void)
{
	for (long goal = shared->rounds + ROUNDS; shared->rounds < goal;)
		usleep(2000);
}

static inline pid_t start_tracee(void)
{
	pid_t child;

	shared = map_pages(1, PROT_READ | PROT_WRITE, MAP_SHARED);
	child = start_child();
	if (!child) {
		tracee_loop();
		_exit(0);
	}
	let_run();
	return child;
}

static inline struct user_regs_struct stopped_registers(pid_t child)
{
	struct user_regs_struct state;

	check(ptrace(PTRACE_GETREGS, child, 0, &state) == 0);
	return state;
}

/* Stops the child, which must be at one of its own instructions. */
static inline void attach(pid_t child)
{
	uint64_t rip;

	check(ptrace(PTRACE_SEIZE, child, 0, PTRACE_O_TRACESYSGOOD) == 0);
	check(ptrace(PTRACE_INTERRUPT, child, 0, 0) == 0 && WIFSTOPPED(wait_for(child)));
	rip = stopped_registers(child).rip;
	check(rip >= (uint64_t)loop_start && rip < (uint64_t)loop_end);
}

/* Resumes the child with `request`, and returns the signal that stops it next. */
static inline int resume(pid_t child, enum __ptrace_request request)
{
	int status;

	check(ptrace(request, child, 0, 0) == 0);
	status = wait_for(child);
	check(WIFSTOPPED(status));
	return WSTOPSIG(status);
}

static inline void detach_and_finish(pid_t child)
{
	check(ptrace(PTRACE_DETACH, child, 0, 0) == 0);
	let_run();
	shared->stop = 1;
	check(wait_for(child) == 0);
}
