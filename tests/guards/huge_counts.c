/* A rep prefix with a huge count does its work up to the first bad page, and no more. */
#include "aim.h"

/* The targets are counts here, and HARMLESS stands for a small one. */
#define COUNT_FROM_TARGET "sub $0x10000400 - 5, %rbx; mov %rbx, %rcx;"

PROBE(fill_bytes, COUNT_FROM_TARGET "rep stosb");
PROBE(fill_words, COUNT_FROM_TARGET "rep stosq");
PROBE(copy, COUNT_FROM_TARGET "add $64, %rsi; rep movsb");

int main(void)
{
	/* Among them are counts that would wrap a budget, or whose size in bytes wraps. */
	uint64_t counts[] = { 24000,	 26000,		1UL << 31, 1UL << 32, (1UL << 47) - 1,
			      1UL << 47, 1UL << 61,	1UL << 63, -25000UL,  -1UL };

	for (size_t i = 0; i < COUNT(counts); i++)
		counts[i] += HARMLESS - 5;
	for_each_probe(probe)
		check(run_aimed(probe, counts, COUNT(counts)) == COUNT(counts));
}
