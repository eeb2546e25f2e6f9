/* %fs is the thread's own, however and whenever it changes. */
#include <asm/prctl.h>

#include "harness.h"

static __thread long own;

static ONE_COPY long read_hot(long *base, bool by_call)
{
	long usual = opaque((long)__builtin_thread_pointer()), sum = 0;

	if (by_call)
		call(SYS_arch_prctl, ARCH_SET_FS, (long)base, 0);
	else
		asm volatile("wrfsbase %0" : : "r"(base));
	for (int i = 0; i < ROUNDS; i++)
		asm volatile(TICK "add %%fs:8, %0" : "+r"(sum) : : TICK_CLOBBERS);
	call(SYS_arch_prctl, ARCH_SET_FS, usual, 0);
	return sum;
}

static ONE_COPY long switch_in_path(long *first, long *second)
{
	long usual = opaque((long)__builtin_thread_pointer()), sum = 0;

	for (int i = 0; i < ROUNDS / 5; i++)
		asm volatile(TICK "wrfsbase %1; add %%fs:8, %0;"
				  "wrfsbase %2; add %%fs:8, %0;" TICK "add %%fs:8, %0; wrfsbase %3"
			     : "+&r"(sum)
			     : "r"(first), "r"(second), "r"(usual)
			     : TICK_CLOBBERS);
	return sum;
}

static void *count(void *step)
{
	for (int i = 0; i < ROUNDS; i++) {
		sched_yield();
		*(volatile long *)&own += (long)step;
	}
	return (void *)own;
}

int main(void)
{
	static long first[] = { 0, 3 }, second[] = { 0, 1000 };
	pthread_t other = start_thread(count, (void *)5);

	check(count((void *)2) == (void *)(2 * ROUNDS) && join(other) == (void *)(5 * ROUNDS));
	check(read_hot(first, true) == 3 * ROUNDS);
	check(read_hot(second, false) == 1000 * ROUNDS);
	printf("%ld\n", switch_in_path(first, second));
}
