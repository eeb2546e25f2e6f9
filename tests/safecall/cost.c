/*
 * Prints what getppid and an empty safe call each cost: in nanoseconds, which under --icount are
 * instructions, or with an argument in TLB flushes, which the QEMU with JMPS counts.
 */
#include <cpuid.h>
#include <limits.h>

#include "harness.h"
#include "subject.h"
#include "subject_stubs.h"

#define RUN 10000
#define BATCH 100
#define FLUSH_LEAF 0x40000101

static struct subject_library subject;

static long flushes(void)
{
	unsigned int full, partial, elided, zero;

	__cpuid(FLUSH_LEAF, full, partial, elided, zero);
	return (long)full + partial + elided;
}

static ONE_COPY void get_parent(long count)
{
	while (count--)
		getppid();
}

static ONE_COPY void call_nothing(long count)
{
	while (count--)
		check(subject_nothing(&subject) == 0);
}

/* Leaves out the time for which the thread waits for a translation. */
static long cpu_ns(void)
{
	struct timespec time;

	check(call(SYS_clock_gettime, CLOCK_THREAD_CPUTIME_ID, (long)&time, 0) == 0);
	return time.tv_sec * 1000000000 + time.tv_nsec;
}

/* The mean of a long run after a warm-up, interrupts included. */
static double time_each(void (*operate)(long))
{
	long start = 0;

	for (int round = opaque(0); round < 2; round++) {
		start = cpu_ns();
		operate(RUN);
	}
	return (double)(cpu_ns() - start) / RUN;
}

/* Under isolation an interrupt flushes too, and the batch with the fewest met none. */
static double flushes_each(void (*operate)(long))
{
	long least = LONG_MAX;

	for (int round = 0; round < 20; round++) {
		long start = flushes(), count;

		operate(BATCH);
		count = flushes() - start;
		least = count < least ? count : least;
	}
	return (double)least / BATCH;
}

int main(int count, UNUSED char **words)
{
	double (*measure)(void (*)(long)) = count > 1 ? flushes_each : time_each;

	check(subject_open(&subject, NULL) == 0);
	printf("%.2f ", measure(get_parent));
	printf("%.2f\n", measure(call_nothing));
}
