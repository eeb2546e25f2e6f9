/* Prints, for each kind of loop, the longest that a signal waited. Meant for --icount. */
#include "loops.h"

static long handled_at;

static void on_timer(int number UNUSED, siginfo_t *info UNUSED, void *context UNUSED)
{
	handled_at = now_ns();
	released = 1;
}

static long delay(timer_t timer, void (*loop)(long), long after)
{
	long due = now_ns() + after;
	struct itimerspec time = { .it_value = { due / 1000000000, due % 1000000000 } };

	released = 0;
	check(timer_settime(timer, TIMER_ABSTIME, &time, NULL) == 0);
	loop(1);
	return handled_at - due;
}

int main(void)
{
	timer_t timer;

	handle(SIGALRM, on_timer, 0);
	check(timer_create(CLOCK_MONOTONIC, NULL, &timer) == 0);
	for (size_t i = 0; i < COUNT(loops); i++) {
		long longest = 0;

		warm(loops[i]);
		for (int round = 0; round < 20; round++)
			delay(timer, loops[i], 100000);
		/* The signal falls due ever later in the run, and so at some time near its start. */
		for (long after = 2000; after < 30000; after += 2000) {
			long least = INT64_MAX;

			/* The least of three leaves out waits for a tick or for another task. */
			for (int round = 0; round < 3; round++) {
				long time = delay(timer, loops[i], after);

				least = time < least ? time : least;
			}
			longest = least > longest ? least : longest;
		}
		printf("%ld\n", longest);
	}
}
