/*
 * In a loop that mostly computes, a timer's signals land in the computation, and leave its result
 * alone. Prints the percentage that do: for registers alone, then for memory, stack and flags too.
 */
#include "harness.h"

#define SIGNALS 200

extern const char plain_start[], plain_end[], mixed_start[], mixed_end[];
static const char *start, *end;
static volatile long signals, inside;

static void on_alarm(int number UNUSED, siginfo_t *info UNUSED, void *context)
{
	const char *ip = (const char *)registers(context)[REG_RIP];

	signals++;
	inside += ip >= start && ip < end;
}

static ONE_COPY uint64_t plain(void)
{
	uint64_t sum = 1;

	asm volatile(TICK "mov $3000, %%ecx;"
			  "plain_start: imul $77, %0; add %%rcx, %0; dec %%ecx; jnz plain_start;"
			  "plain_end:"
		     : "+r"(sum)
		     :
		     : TICK_CLOBBERS);
	return sum;
}

/* It names each register that a trace can borrow, and the carry flag lives across its accesses. */
static ONE_COPY uint64_t mixed(void)
{
	uint64_t sum = 1, table[16] = { 3, 1, 4, 1, 5, 9, 2, 6 };

	asm volatile("lea -128(%%rsp), %%rsp;" TICK "mov $150, %%edx; pxor %%xmm0, %%xmm0;"
		     ".irp n, 8, 9, 10, 11, 12, 13, 14, 15; mov $\\n, %%r\\n; .endr;"
		     "mixed_start:"
		     ".irp n, 8, 9, 10, 11, 12, 13, 14, 15; add %0, %%r\\n; adc %%r\\n, %0; .endr;"
		     "push %%r9; mov %%edx, %%ecx; and $7, %%ecx; lea (%1,%%rcx,8), %%rsi;"
		     "cmp %%r10, %0; adc (%%rsi), %0; call 1f; pop %%rcx; adc %%rcx, %0;"
		     "lea 64(%1), %%rdi; mov $8, %%ecx; rep movsb; adc 64(%1), %0;"
		     "dec %%edx; jnz mixed_start; jmp mixed_end;"
		     "1: paddq (%1), %%xmm0; movq %%xmm0, %%rcx; adc %%rcx, %0; mov %0, (%%rsi); ret;"
		     "mixed_end: lea 128(%%rsp), %%rsp"
		     : "+b"(sum)
		     : "r"(table)
		     : "rdx", "rsi", "rdi", "r8", "r9", "r10", "r12", "r13", "r14", "r15", "xmm0",
		       TICK_CLOBBERS);
	return sum;
}

static void measure(uint64_t (*compute)(void), const char *first, const char *after)
{
	uint64_t expected = compute();

	for (int i = 0; i < 8 * ROUNDS; i++)
		check(compute() == expected);
	start = first;
	end = after;
	signals = inside = 0;
	every_ms(ITIMER_REAL, 2);
	while (signals < SIGNALS)
		check(compute() == expected);
	every_ms(ITIMER_REAL, 0);
	printf("%ld\n", 100 * inside / signals);
}

int main(void)
{
	handle(SIGALRM, on_alarm, 0);
	measure(plain, plain_start, plain_end);
	measure(mixed, mixed_start, mixed_end);
}
