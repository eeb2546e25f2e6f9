/*
 * A service that makes a cheap call, and then follows a pointer a number of times.
 *
 * usage: steady LOADS [COUNT|varying]
 *
 * With COUNT it warms up for as many rounds, and prints the CPU time of as many more in nanoseconds.
 * Otherwise it never ends. With "varying", its work and its pauses change at random as it goes.
 */
#include <limits.h>
#include <time.h>

#include "harness.h"

static void *ring = &ring;

static ONE_COPY void rounds(long count, long loads)
{
	void *volatile *place = ring;

	while (count--) {
		tick();
		for (long i = 0; i < loads; i++)
			place = *place;
	}
}

static long cpu_ns(void)
{
	struct timespec now;

	check(clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now) == 0);
	return now.tv_sec * 1000000000 + now.tv_nsec;
}

int main(int argc, char **argv)
{
	long loads = atol(argv[1]), count = argc > 2 ? atol(argv[2]) : LONG_MAX, start;

	srand(getpid());
	while (!count) {
		rounds(rand() % 5000, rand() % loads);
		usleep(rand() % 10000);
	}
	rounds(count, loads);
	start = cpu_ns();
	rounds(count, loads);
	printf("%ld\n", cpu_ns() - start);
}
