/* Nothing under the stack pointer changes, in the red zone or beyond it. */
#include "harness.h"

#define WORDS 512

int main(void)
{
	static uint64_t stack[WORDS], counter;
	long rounds = ROUNDS;

	for (int i = 0; i < WORDS; i++)
		stack[i] = mix(1, i << 8);
	/* The carry is live across each access, which tempts a translator to save it on the stack. */
	asm volatile("xchg %1, %%rsp;"
		     "1:" TICK "stc; adcq $0, %2; adcq $0, %2; mov -8(%%rsp), %%rax; dec %0; jnz 1b;"
		     "xchg %1, %%rsp"
		     : "+&r"(rounds), "+&r"((uint64_t *){ stack + WORDS - 8 }), "+m"(counter)
		     :
		     : TICK_CLOBBERS);
	for (int i = 0; i < WORDS; i++)
		check(stack[i] == mix(1, i << 8));
	printf("%lu\n", counter);
}
