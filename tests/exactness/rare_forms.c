/* Rare forms of instructions leave the registers and flags that the CPU leaves. */
#include "aim.h"

PROBE(shift_by_zero, "and $0x21, %cl; sub %rdx, %rbp; shl %cl, %eax; sarq %cl, (%rbx)");
PROBE(rotate_through_carry, "rcl %cl, %dx; rcrb $3, (%rbx); rolb $8, 1(%rbx)");
PROBE(double_shift, "shld %cl, %rax, (%rbx); shrd $1, %edx, %ebp");
PROBE(scan_zero, "and $1, %edx; bsf %rdx, %rax; bsr %edx, %ebp");
PROBE(carry_kept, "incb (%rbx); decw 2(%rbx); notq (%rbx); setc %al; cmc");
PROBE(false_move, "cmovz (%rbx), %eax; cmovnz %edx, %edx");
PROBE(high_bytes, "add %ah, (%rbx); mov (%rbx), %ch; xchg %dh, %al; movzbl %ah, %ebp");
PROBE(multiply, "imulb (%rbx); imul $-3, (%rbx), %r8; mulx (%rbx), %r9, %r10");
PROBE(two_carries, "adcx (%rbx), %rax; adox 8(%rbx), %rdx");
PROBE(failed_exchange, "cmpxchg %edx, (%rbx); cmpxchg %ebp, (%rbx); xadd %r8, %r8");
PROBE(stack_pointer_itself, "push %rsp; pushq (%rsp); xchg %rsp, %rax; add %esp, %edx");
PROBE(pop_stack_pointer, "push %rax; pop %rsp");
PROBE(short_stack, "pushw %ax; pushw $-2; pop %dx; pushq $-5; pop %rbp");
PROBE(short_address, "bts $40, %rbx; mov (%ebx), %rax; lea -1(%eax,%edx,4), %rbp");
PROBE(counted_loop, "and $7, %ecx; jrcxz 2f; 1: adc %rdx, %rax; loop 1b; 2:");
PROBE(return_and_drop, "push %rax; call 1f; jmp 2f; 1: ret $8; 2:");
PROBE(own_address, "call 1f; 1: pop %rax; lea 0(%rip), %rdx");
PROBE(empty_string, "mov $0, %ecx; mov %rax, %rdi; rep stosb");
PROBE(prefixed, ".byte 0x66, 0x66, 0x2e; nopw (%rax,%rax); endbr64; prefetcht0 (%rdx); pause");
PROBE(every_register, ".irp r, rcx, rdx, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15;"
		      "adc (%rbx), %\\r; adc %\\r, %rax; .endr");

int main(void)
{
	uint64_t *memory = map_at(PLAYGROUND, 1, PROT_READ | PROT_WRITE);
	struct round rounds[128];

	for_each_probe(probe) {
		memory[(HARMLESS - PLAYGROUND) / 8] = 0x8123456789abcdef;
		for (size_t i = 0; i < COUNT(rounds); i++) {
			fill_round(&rounds[i], i);
			rounds[i].before.registers[RBX] = HARMLESS;
			rounds[i].before.registers[RSP] = SPARE;
		}
		check(run_probe(probe, rounds, COUNT(rounds)) == 0);
		printf("%s: memory %#lx\n", probe->name, *(uint64_t *)HARMLESS);
	}
}
