/*
 * A signal falls due at nearly every instruction from before a call until well into the loop that
 * follows it, and so also while the trace is being entered. The loop must never run on. For --icount.
 */
#include "harness.h"

#define LATEST_NS 6000
#define ROUND_INSTRUCTIONS 3

static volatile long rounds, released;
static long rounds_at_signal;

static void on_timer(int number UNUSED, siginfo_t *info UNUSED, void *context UNUSED)
{
	rounds_at_signal = rounds;
	released = 1;
}

/* The first loop outlasts the shortest time for which a timer can be set. */
static ONE_COPY long rounds_until_signal(timer_t timer, long after)
{
	rounds = released = 0;
	check(timer_settime(timer, 0, &(struct itimerspec){ .it_value.tv_nsec = after }, NULL) == 0);
	asm volatile("mov $700, %%ecx; 1: dec %%ecx; jnz 1b;" TICK
		     "2: incq %0; cmpq $0, %1; je 2b"
		     : "+m"(rounds)
		     : "m"(released)
		     : TICK_CLOBBERS);
	return rounds_at_signal;
}

int main(void)
{
	long before_loop = 0, in_loop = 0;
	timer_t timer;

	handle(SIGALRM, on_timer, 0);
	check(timer_create(CLOCK_MONOTONIC, NULL, &timer) == 0);
	for (int i = 0; i < ROUNDS / 5; i++)
		rounds_until_signal(timer, 3 * LATEST_NS);
	for (long after = 1; after < LATEST_NS; after += 2) {
		long count = rounds_until_signal(timer, after);

		check(count * ROUND_INSTRUCTIONS <= after);
		before_loop += count == 0;
		in_loop += count > 0;
	}
	check(before_loop > 100 && in_loop > 100);
	puts("each signal stopped the loop");
}
