/* A valid pointer with high bits set is not valid: no mask may turn it into the pointer itself. */
#include "aim.h"

PROBE(load, "mov (%rbx), %rax");
PROBE(store, "mov %rax, (%r10,%r11)");
PROBE(push, "lea 8(%rbx), %rsp; push %rax");
PROBE(fs, "add %rax, %fs:(%r13)");
PROBE(fill, "mov %rbx, %rdi; rep stosq");

int main(void)
{
	uint64_t targets[64];
	size_t count = 0;

	for (int bit = 46; bit < 64; bit++) {
		targets[count++] = HARMLESS | 1UL << bit;
		/* Upper halves of the address space that the kernel does not use, or non-canonical. */
		if (bit > 56)
			targets[count++] = HARMLESS | ~0UL << bit;
	}
	/* The last user page under 4-level and 5-level paging, which is never mapped. */
	targets[count++] = (1UL << 47) - PAGE;
	targets[count++] = (1UL << 56) - PAGE;
	for_each_probe(probe)
		check(run_aimed(probe, targets, count) == count);
}
