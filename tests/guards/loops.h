/* Loops that go on until a flag is set, each after a hot site. */
#pragma once

#include "harness.h"

static volatile long released;

#define LOOP(name, text)                                                           \
	static ONE_COPY void name(long hold)                                       \
	{                                                                          \
		static char buffer[2048];                                          \
                                                                                   \
		asm volatile("lea -128(%%rsp), %%rsp; mov $3, %%edx;" TICK text    \
			     "; lea 128(%%rsp), %%rsp"                             \
			     :                                                     \
			     : "m"(released), "b"(hold), "S"(buffer)               \
			     : "rdx", "rdi", TICK_CLOBBERS);                       \
	}
/* Clears the zero flag for three turns, so that the loop is learned, and for as long as it holds. */
#define GO_ON "cmp $1, %%edx; adc $-1, %%edx; mov %0, %%rax; not %%rax; and %%rbx, %%rax; or %%rdx, %%rax;"

LOOP(branch_loop, "1:" GO_ON "jnz 1b")
LOOP(indirect_loop, "1:" GO_ON "lea 1b(%%rip), %%rax; lea 2f(%%rip), %%rcx; cmovz %%rcx, %%rax;"
		    "jmp *%%rax; 2:")
LOOP(return_loop, "1:" GO_ON "jz 2f; lea 1b(%%rip), %%rax; push %%rax; ret; 2:")
LOOP(string_loop, "1: mov %%rsi, %%rdi; mov $2048, %%ecx; rep stosb;" GO_ON "jnz 1b")
LOOP(long_loop, "1: .rept 300; add %%rcx, (%%rsi); .endr;" GO_ON "jnz 1b")
LOOP(call_loop, "1:" TICK GO_ON "jnz 1b")

static void (*const loops[])(long hold) = { branch_loop, indirect_loop, return_loop,
					     string_loop, long_loop,     call_loop };

static inline void warm(void (*loop)(long))
{
	for (int i = 0; i < ROUNDS / 5; i++)
		loop(0);
}
