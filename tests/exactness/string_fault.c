/* A string instruction that faults midway has done exactly the elements before the fault. */
#include "aim.h"

PROBE(fill_bytes, "mov %rbx, %rdi; mov $3000, %ecx; rep stosb");
PROBE(fill_words, "mov %rbx, %rdi; mov $375, %ecx; rep stosq");
PROBE(copy_to, "mov %rbx, %rdi; mov $3000, %ecx; rep movsb");
PROBE(copy_from, "mov %rbx, %rsi; mov $750, %ecx; rep movsl");
PROBE(overlapping, "mov %rbx, %rsi; lea 1(%rbx), %rdi; mov $3000, %ecx; rep movsb");

int main(void)
{
	const uint64_t end = PLAYGROUND + PLAYGROUND_PAGES * PAGE;
	const uint64_t targets[] = { end - 1, end - 8, end - 13, end - 1024, end - 2999 };

	for_each_probe(probe)
		check(run_aimed(probe, targets, COUNT(targets)) == COUNT(targets));
}
