/*
 * Prints the instructions of a getppid under --icount, in the best of 20 rounds. The floats after
 * the loop are reached once in 5,000 calls.
 */
#include <stdio.h>
#include <time.h>
#include <unistd.h>

static __attribute__((noinline)) double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1e9 + time.tv_nsec;
}

int main(void)
{
	double best = 1e9;

	for (int round = 0; round < 20; round++) {
		double start = now(), cost;

		for (int i = 0; i < 5000; i++)
			getppid();
		cost = (now() - start) / 5000;
		best = cost < best ? cost : best;
		usleep(50000);
	}
	printf("%.1f\n", best);
}
