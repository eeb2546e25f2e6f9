/*
 * What the hand-made traces run in: one hot site. Ends early if one leaves anything in %rdx.
 *
 * usage: subject ROUNDS, or -1 for no end
 */
#include "harness.h"

int main(int argc, char **argv)
{
	uint64_t seen = 0;

	check(argc == 2);
	for (long rounds = atol(argv[1]); rounds && !seen; rounds--)
		asm volatile(TICK : "+d"(seen) : : "rsi", "rdi", "r8", TICK_CLOBBERS);
	printf("the subject saw %#lx\n", seen);
}
