/* A fault's frame has all six arithmetic flags, even where the code would never read them again. */
#include "aim.h"

PROBE(dead_after, "mov (%rbx), %rax; xor %edx, %edx");
PROBE(overwritten_by_it, "add %rax, (%rbx)");
PROBE(computed_before, "sub %rdx, %rbp; push %rax; mov %rax, (%rbx); test %eax, %eax");
PROBE(partly_computed, "inc %edx; mov (%rdi), %rbp; mov (%rbx), %rax; cmp %eax, %edx");
/* The mask of %rbx changes these flags, so the fault has to make them again. */
PROBE(compared, "cmp %rdx, %rbp; mov (%rbx), %rax");
PROBE(operand_gone, "cmp %edx, %ebp; mov %rax, %rdx; mov (%rbx), %rax");
PROBE(summed, "add %rdx, %rbp; mov (%rbx), %rax");
PROBE(shifted, "shl $3, %rbp; mov (%rbx), %rax");
PROBE(stack_moved, "sub $24, %rsp; mov (%rbx), %rax");

int main(void)
{
	uint64_t targets[64] = { 0 };

	for_each_probe(probe)
		check(run_aimed(probe, targets, COUNT(targets)) == COUNT(targets));
}
