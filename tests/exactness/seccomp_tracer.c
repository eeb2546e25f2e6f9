/*
 * A tracer attaches without stopping the thread, and first meets it at a seccomp stop in the middle
 * of a chain. The direction flag that it sets there reaches the program, and not the kernel.
 */
#include <sys/rseq.h>

#include "filter.h"
#include "flag.h"
#include "tracer.h"

/* Returns how far a string instruction moved in the last round. */
static ONE_COPY long read_until_marked(int from)
{
	static char byte, text[2];
	const char *at;

	do {
		check(read(from, &byte, 1) == 1);
		at = text + 1;
		asm volatile(TICK "lodsb; cld" : "+S"(at) : "D"(MARK * byte) : TICK_CLOBBERS);
		shared->rounds++;
	} while (!byte);
	return at - (text + 1);
}

int main(void)
{
	static const char zeros[ROUNDS];
	struct user_regs_struct state;
	int ends[2];
	pid_t child;

	shared = map_pages(1, PROT_READ | PROT_WRITE, MAP_SHARED);
	check(pipe(ends) == 0 && write(ends[1], zeros, ROUNDS) == ROUNDS);
	child = start_child();
	if (!child) {
		/* With rseq, any sleep would make the chain look at the registers again. */
		check(syscall(SYS_rseq, (char *)__builtin_thread_pointer() + __rseq_offset,
			      sizeof(struct rseq), RSEQ_FLAG_UNREGISTER, RSEQ_SIG) == 0);
		filter_marked(SECCOMP_RET_TRACE, 0);
		_exit(read_until_marked(ends[0]) == -1 ? 0 : 1);
	}
	while (shared->rounds < ROUNDS)
		usleep(2000);
	usleep(50000);

	check(ptrace(PTRACE_SEIZE, child, 0, PTRACE_O_TRACESECCOMP) == 0);
	check(write(ends[1], "\1", 1) == 1 && wait_for(child) >> 16 == PTRACE_EVENT_SECCOMP);
	state = stopped_registers(child);
	state.eflags |= DIRECTION_FLAG;
	check(ptrace(PTRACE_SETREGS, child, 0, &state) == 0);
	check(ptrace(PTRACE_DETACH, child, 0, 0) == 0 && wait_for(child) == 0);
	puts("the program went backwards");
}
