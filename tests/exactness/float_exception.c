/* Unmasked floating-point exceptions come where they are due. QEMU raises only the x87's. */
#include "aim.h"

/* %rbx is 0 in the rounds that divide by zero. */
#define X87_DIVIDE "movw $0x037b, (%rdi); fldcw (%rdi); mov %ebx, (%rdi); fld1; fidivl (%rdi);"

PROBE(sse, "movl $0x1d80, (%rdi); ldmxcsr (%rdi); cvtsi2sd %rbx, %xmm0; cvtsi2sd %rcx, %xmm1;"
	   "divsd %xmm0, %xmm1; stmxcsr (%rdi); mov (%rdi), %eax");
PROBE(x87, X87_DIVIDE "mov $1, %edx; fwait; mov $2, %edx; fstp %st");
PROBE(x87_across_a_call,
      X87_DIVIDE "mov $" STRING(SYS_sched_yield) ", %eax; syscall; fwait; fstp %st");

int main(void)
{
	const uint64_t targets[] = { 0, HARMLESS, 0, 0, HARMLESS };
	size_t faults = 0;

	for_each_probe(probe)
		faults += run_aimed(probe, targets, COUNT(targets));
	check(faults >= 6);
}
