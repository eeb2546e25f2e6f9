/*
 * Signals interrupt a long path, whose %rax looks like an interrupted call's result. If the kernel
 * took it for one, it would rewind the program by two bytes or change %rax to EINTR.
 */
#include "harness.h"

#define ERESTARTSYS 512

static volatile long signals;

static void on_alarm(int number UNUSED, siginfo_t *info UNUSED, void *context UNUSED)
{
	signals++;
}

/* The sum depends on the carry flag, which lives across the loop's back edge. */
static ONE_COPY uint64_t compute(long steps, long restart)
{
	uint64_t sum = 0;

	asm volatile(TICK "mov %2, %%rax; clc;"
			  "1: adc %%rax, %0; dec %1; jnz 1b;"
		     : "+&r"(sum), "+&r"(steps)
		     : "r"(restart)
		     : TICK_CLOBBERS);
	return sum;
}

int main(void)
{
	for (long restart = ERESTARTSYS; restart <= ERESTARTSYS + 4; restart++) {
		uint64_t expected = compute(20000, -restart);

		for (int i = 0; i < ROUNDS; i++)
			compute(3, -restart);
		handle(SIGALRM, on_alarm, restart % 2 ? SA_RESTART : 0);
		every_ms(ITIMER_REAL, 4);
		for (signals = 0; signals < 20;)
			check(compute(20000, -restart) == expected);
		every_ms(ITIMER_REAL, 0);
		printf("%#lx\n", expected);
	}
}
