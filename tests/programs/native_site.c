/*
 * Prints the instructions of a getppid from a site that stays native, under --icount. A loop that
 * pays keeps the thread hooked meanwhile.
 */
#include <time.h>

#include "../common/harness.h"

#define CALLS 200
#define ROUNDS_MEASURED 500

/* The calls are so far apart that no trace between them could pay. */
static __attribute__((noinline)) void far_calls(void)
{
	for (int i = 0; i < CALLS; i++)
		asm volatile("mov $110, %%eax; syscall; mov $4000, %%ecx; 1: dec %%ecx; jnz 1b"
			     : : : "rax", "rcx", "r11", "memory");
}

static long now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000 + time.tv_nsec;
}

int main(void)
{
	long total = 0;

	for (int round = -100; round < ROUNDS_MEASURED; round++) {
		long start;

		for (int i = 0; i < CALLS; i++)
			getppid();
		start = now();
		far_calls();
		total += round < 0 ? 0 : now() - start;
	}
	printf("%.1f\n", (double)total / ROUNDS_MEASURED / CALLS);
}
