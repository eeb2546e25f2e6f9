/* The highest page that a program can map holds what it stores, under either kind of paging. */
#include "harness.h"

int main(void)
{
	/* Under 4-level paging the hint is ignored, and the stack is as high as anything. */
	volatile long *high = mmap((void *)((1UL << 56) - 2 * PAGE), PAGE, PROT_READ | PROT_WRITE,
				   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	const long last = PAGE / sizeof(*high) - 1;

	check(high != MAP_FAILED);
	for (long i = 0; i < ROUNDS; i++) {
		tick();
		high[last] += i;
	}
	printf("%ld, %s 47 bits\n", high[last], (uint64_t)high >> 47 ? "above" : "within");
}
