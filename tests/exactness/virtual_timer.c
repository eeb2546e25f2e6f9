/* A timer of user time still fires in a loop whose time would otherwise all be the kernel's. */
#include "harness.h"

static volatile long signals;

static void on_timer(int number UNUSED, siginfo_t *info UNUSED, void *context UNUSED)
{
	signals++;
}

static ONE_COPY void run(long wanted)
{
	for (long i = 0; i < ROUNDS || signals < wanted; i++) {
		tick();
		for (volatile int step = 0; step < 100; step++)
			;
	}
}

int main(void)
{
	handle(SIGVTALRM, on_timer, 0);
	run(0);
	every_ms(ITIMER_VIRTUAL, 4);
	run(5);
	puts("it fired");
}
