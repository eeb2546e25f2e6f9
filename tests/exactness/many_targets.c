/* An indirect jump with more targets than a trace can learn, some inside other instructions. */
#include "harness.h"

#define TARGETS 64

int main(void)
{
	uint64_t hash = 0;

	for (long i = 0; i < 4 * ROUNDS; i++) {
		/* Most rounds take the first few. An odd offset lands in the move's operand. */
		long target = i % 8 ? i % 3 : i / 8 % TARGETS, value = 0;

		asm volatile(TICK "lea 1f(%%rip), %%rax; add %1, %%rax; jmp *%%rax;"
				  ".balign 16; 1: .set value, 0; .rept " STRING(TARGETS) ";"
				  "mov $0x90c2ff90, %%edx; add $value, %%edx; jmp 2f;"
				  ".balign 16; .set value, value + 1; .endr; 2:"
			     : "+&d"(value)
			     : "r"(target * 16 + i % 5 / 4)
			     : TICK_CLOBBERS);
		hash = mix(hash, value);
	}
	printf("%#lx\n", hash);
}
