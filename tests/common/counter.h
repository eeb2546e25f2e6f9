/* Counts the calling thread's perf events. */
#pragma once

#include <linux/perf_event.h>

#include "harness.h"

/* Runs `function` without the event, with it, and without it again. Returns the count. */
static inline long count_events(struct perf_event_attr event, void (*function)(void))
{
	long count;
	int fd;

	function();
	event.size = sizeof(event);
	fd = syscall(SYS_perf_event_open, &event, 0, -1, -1, 0);
	check(fd >= 0);
	function();
	check(read(fd, &count, sizeof(count)) == sizeof(count) && close(fd) == 0);
	function();
	return count;
}

static inline long read_number(const char *path)
{
	FILE *file = fopen(path, "r");
	long number;

	check(file && fscanf(file, "%ld", &number) == 1 && fclose(file) == 0);
	return number;
}
