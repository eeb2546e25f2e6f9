/* A function sees its real return address, and returns to wherever it has changed that to. */
#include "harness.h"

int main(void)
{
	long skipped = 0, wrong = 0;

	for (long i = 0; i < ROUNDS; i++) {
		/* Skips the three-byte decrement, though not before the trace is hot. */
		long skip = opaque(i > ROUNDS / 2 && i % 2 ? 3L : 0);

		asm volatile("lea -128(%%rsp), %%rsp;" TICK "inc %0; call 2f;"
			     "1: dec %0; jmp 3f;"
			     "2: lea 1b(%%rip), %%rax; sub (%%rsp), %%rax; or %%rax, %1;"
			     "add %2, (%%rsp); ret;"
			     "3: lea 128(%%rsp), %%rsp"
			     : "+&r"(skipped), "+&r"(wrong)
			     : "r"(skip)
			     : TICK_CLOBBERS);
	}
	check(!wrong && skipped > 0);
	printf("%ld skipped\n", skipped);
}
