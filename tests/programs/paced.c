/*
 * Makes calls from one site, in phases. Each phase has a number of calls, and the instructions
 * between two of them, or "cpuid" for a path that no trace can finish.
 *
 * usage: paced CALLS INSTRUCTIONS|cpuid ...
 */
#include "harness.h"

static ONE_COPY void run(long calls, long steps, long untranslatable)
{
	static long word;

	while (calls--)
		asm volatile(TICK "mov %1, %%rcx;"
				  "1: add %%rcx, %0; xor %0, %%rax; dec %%rcx; jnz 1b;"
				  "test %2, %2; jz 2f; xor %%eax, %%eax; cpuid; 2:"
			     : "+m"(word)
			     : "r"(steps), "r"(untranslatable)
			     : "rbx", "rdx", TICK_CLOBBERS);
}

int main(int argc, char **argv)
{
	for (int i = 1; i + 1 < argc; i += 2)
		run(atol(argv[i]), 1 + atol(argv[i + 1]) / 4, !strcmp(argv[i + 1], "cpuid"));
	puts("finished");
}
