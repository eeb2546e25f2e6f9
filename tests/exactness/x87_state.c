/* The x87 stack and control word last across switches, and its last address is the program's. */
#include "harness.h"

struct job {
	uint16_t control;
	long double sum;
	struct _libc_fpstate saved __attribute__((aligned(16)));
};

static void *accumulate(void *argument)
{
	static const double third = 1.0 / 3;
	struct job *job = argument;
	long rounds = ROUNDS;

	asm volatile("fninit; fldcw %3; fldz;"
		     "1: mov %5, %%eax; syscall; fldpi; fmull %4; faddp; dec %0; jnz 1b;"
		     "mov %5, %%eax; syscall; fxsave64 %2; fstpt %1; fninit"
		     : "+&r"(rounds), "=m"(job->sum), "=m"(job->saved)
		     : "m"(job->control), "m"(third), "i"(SYS_sched_yield)
		     : TICK_CLOBBERS);
	return NULL;
}

int main(void)
{
	static struct job jobs[] = { { .control = 0x037f }, { .control = 0x0e7f } };
	pthread_t threads[COUNT(jobs)];

	pin(0);
	for (size_t i = 0; i < COUNT(jobs); i++)
		threads[i] = start_thread(accumulate, &jobs[i]);
	for (size_t i = 0; i < COUNT(jobs); i++) {
		join(threads[i]);
		/* Some CPUs forget the address at a switch, so only a kernel address is wrong. */
		check((int64_t)jobs[i].saved.rip >= 0);
		printf("%La control %#x status %#x\n", jobs[i].sum, jobs[i].saved.cwd,
		       jobs[i].saved.swd);
	}
}
