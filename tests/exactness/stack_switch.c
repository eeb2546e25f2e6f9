/* Coroutines that swap stack pointers and return, so that no return goes back to its own call. */
#include "harness.h"

static uint64_t hash, stacks[2][1024] __attribute__((aligned(16)));
static uint64_t *parked[3];

void switch_stacks(uint64_t **from, uint64_t **to);
asm("switch_stacks:\n"
    ".irp r, rbx, rbp, r12, r13, r14, r15; push %\\r; .endr\n"
    "mov %rsp, (%rdi); mov (%rsi), %rsp\n"
    ".irp r, r15, r14, r13, r12, rbp, rbx; pop %\\r; .endr\n"
    "ret");

static void counter(void)
{
	for (uint64_t i = 0;; i++) {
		hash = mix(hash, i);
		switch_stacks(&parked[0], &parked[2]);
	}
}

static void caller(void)
{
	for (uint64_t i = 1;; i *= 3) {
		tick();
		hash = mix(hash, i);
		switch_stacks(&parked[1], &parked[2]);
	}
}

int main(void)
{
	for (int i = 0; i < 2; i++) {
		stacks[i][1022] = (uint64_t)(i ? caller : counter);
		parked[i] = &stacks[i][1022 - 6];
	}
	for (int i = 0; i < 2 * ROUNDS; i++) {
		tick();
		switch_stacks(&parked[2], &parked[i % 3 == 0]);
	}
	printf("%#lx\n", hash);
}
