/* A jump, call or return to a kernel address faults there in ring 3. */
#include "aim.h"
#include "canary.h"

/* Harmless rounds go to the label, and the others to their target. */
#define CHOOSE "lea 1f(%rip), %rax; test %rbx, %rbx; cmovs %rbx, %rax;"

PROBE(jump, CHOOSE "jmp *%rax; 1:");
PROBE(call, CHOOSE "call *%rax; 1:");
PROBE(return, CHOOSE "push %rax; ret; 1:");
PROBE(through_memory, CHOOSE "mov %rax, (%rdi); jmp *(%rdi); 1:");
PROBE(table_in_kernel, "lea 1f(%rip), %rax; mov %rax, (%r10);"
		       "test %rbx, %rbx; cmovs %rbx, %r10; jmp *(%r10); 1:");
PROBE(stack_in_kernel, "lea 1f(%rip), %rax; push %rax; test %rbx, %rbx; cmovs %rbx, %rsp; ret; 1:");

int main(int argc, char **argv)
{
	const uint64_t *targets = kernel_addresses(argc, argv);

	for_each_probe(probe)
		check(run_aimed(probe, targets, KERNEL_ADDRESSES) == KERNEL_ADDRESSES);
	check_canary();
}
