/* Faults that involve no bad page: division and alignment. */
#include "aim.h"

/* %rbx is 0 in the rounds that must fault. */
PROBE(divide_by_zero, "mov $0, %edx; div %rbx");
PROBE(divide_overflow, "mov $7, %edx; lea 1(%rbx), %rbp; div %rbp");
PROBE(signed_overflow, "mov $0x80000000, %eax; cltd; lea -1(%rbx), %ebp; idiv %ebp");
PROBE(misaligned, "cmp $1, %rbx; adc $0, %rsi; movaps (%rsi), %xmm0");

int main(void)
{
	const uint64_t targets[8] = { 0 };

	for_each_probe(probe)
		check(run_aimed(probe, targets, COUNT(targets)) == COUNT(targets));
}
