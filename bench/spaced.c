/* Calls of getppid that lie a given number of instructions apart. */
#include "workload.h"

#define ROUND_INSTRUCTIONS 20

static uint64_t rounds;

static void operate(uint64_t count)
{
	while (count--) {
		uint64_t left = rounds, value = getppid();

		asm volatile("1: .rept %c2; add %0, %1; .endr; dec %0; jnz 1b"
			     : "+r"(left), "+r"(value) : "i"(ROUND_INSTRUCTIONS - 2) : "cc");
	}
}

int main(int argc, char **argv)
{
	if (argc != 4)
		errx(2, "usage: spaced INSTRUCTIONS WARM-UP COUNT");
	rounds = number(argv[1]) / ROUND_INSTRUCTIONS;
	if (!rounds)
		errx(2, "give %d instructions or more", ROUND_INSTRUCTIONS);
	measure(operate, argv + 2);
}
