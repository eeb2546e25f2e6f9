/*
 * What every workload shares. Its last two arguments are the number of
 * operations to warm up with and the number to time, and its last line of
 * output is the elapsed and the CPU time of the timed ones, in nanoseconds.
 */
#ifndef WORKLOAD_H
#define WORKLOAD_H

#include <err.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static inline uint64_t number(const char *text)
{
	char *end;
	uint64_t value;

	errno = 0;
	value = strtoull(text, &end, 10);
	if (errno || end == text || *end)
		errx(2, "not a number: %s", text);
	return value;
}

static inline uint64_t now(clockid_t clock)
{
	struct timespec time;

	if (clock_gettime(clock, &time))
		err(1, "clock_gettime");
	return time.tv_sec * UINT64_C(1000000000) + time.tv_nsec;
}

static inline void report(uint64_t elapsed, uint64_t cpu)
{
	printf("%" PRIu64 " %" PRIu64 "\n", elapsed, cpu);
}

/* Both passes call from one place, so the warm-up teaches the paths that are timed. */
static inline void measure(void (*operate)(uint64_t), char **counts)
{
	uint64_t elapsed = 0, cpu = 0;

	for (char **volatile count = counts; *count; count++) {
		uint64_t operations = number(*count);

		cpu = now(CLOCK_PROCESS_CPUTIME_ID);
		elapsed = now(CLOCK_MONOTONIC);
		operate(operations);
		elapsed = now(CLOCK_MONOTONIC) - elapsed;
		cpu = now(CLOCK_PROCESS_CPUTIME_ID) - cpu;
	}
	report(elapsed, cpu);
}

static inline uint64_t sum_words(const uint64_t *words, size_t size)
{
	uint64_t sum = 0;

	for (size_t i = 0; i < size / sizeof(*words); i++)
		sum += words[i];
	return sum;
}

#endif
