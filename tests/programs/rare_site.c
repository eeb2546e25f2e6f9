/*
 * Makes one call that another follows at once, for each hundred that are far apart.
 *
 * usage: rare_site ROUNDS
 */
#include "harness.h"

int main(int argc, char **argv)
{
	for (long rounds = argc > 1 ? atol(argv[1]) : 0; rounds; rounds--) {
		asm volatile(TICK ::: TICK_CLOBBERS);
#pragma GCC unroll 0
		for (int i = 0; i < 100; i++)
			asm volatile(TICK "mov $3000, %%ecx; 1: dec %%ecx; jnz 1b" ::: TICK_CLOBBERS);
	}
	puts("finished");
}
