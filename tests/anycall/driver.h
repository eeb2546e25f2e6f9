/* What the drivers of probe.c share. Each takes the names of checks, and prints those that pass. */
#pragma once

#include <anycall.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "probe.h"

#define COUNT(array) (sizeof(array) / sizeof(*(array)))

#define check(condition) equal(!!(condition), 1)
#define equal(found, expected) compare((long)(found), expected, #found, __FILE__, __LINE__)

static inline void compare(long found, long expected, const char *text, const char *file, int line)
{
	if (found == expected)
		return;
	fprintf(stderr, "%s:%d: %s is %ld, not %ld (%m; %s)\n", file, line, text, found, expected,
		anycall_error());
	_exit(1);
}

static struct anycall *program;
/* For the probe to map. Children share it. */
static volatile int *shared;

static inline struct probe run(struct probe probe)
{
	int result;

	equal(anycall_run(program, &probe, sizeof(probe), &result), 0);
	equal(result, 0);
	return probe;
}

#define CALL_OF(number, ...) ((struct call){ number, { __VA_ARGS__ } })
#define inner(...) run((struct probe){ .action = CALL, .call = CALL_OF(__VA_ARGS__) }).results[0]
#define holding(what, ...) \
	run((struct probe){ .action = what, .memory = (void *)shared, .call = CALL_OF(__VA_ARGS__) })

static inline long figure(const char *path, const char *name)
{
	FILE *file = fopen(path, "r");
	char line[256];

	check(file);
	while (fgets(line, sizeof(line), file)) {
		if (!strncmp(line, name, strlen(name))) {
			fclose(file);
			return atol(line + strlen(name));
		}
	}
	abort();
}

/* The refresh brings in what each CPU has counted for itself. */
static inline long pinned_pages(void)
{
	int fd = open("/proc/sys/vm/stat_refresh", O_WRONLY);

	check(fd >= 0 && write(fd, "1", 1) == 1);
	close(fd);
	return figure("/proc/vmstat", "nr_foll_pin_acquired") -
	       figure("/proc/vmstat", "nr_foll_pin_released");
}

static inline void await_start(void)
{
	while (!*shared)
		usleep(1000);
	*shared = 0;
}

static inline int wait_for(pid_t child)
{
	int status;

	equal(waitpid(child, &status, 0), child);
	return status;
}

struct check {
	const char *name;
	void (*function)(void);
};

#define CHECK(name) { #name, name }

/* Each check has a process of its own, and must leave no page pinned and the module free. */
static inline int run_checks(const struct check *checks, size_t count, char **names)
{
	shared = mmap(NULL, MAPPED_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	check(shared != MAP_FAILED);
	for (; *names; names++) {
		const struct check *it = checks;
		long pinned = pinned_pages();
		pid_t child;

		while (strcmp(it->name, *names))
			check(++it < checks + count);
		*shared = 0;
		child = fork();
		if (!child) {
			check(program = anycall_open("probe"));
			it->function();
			_exit(0);
		}
		equal(wait_for(child), 0);
		equal(pinned_pages(), pinned);
		while (figure("/sys/module/underpass/refcnt", ""))
			usleep(10000);
		printf("%s passed\n", it->name);
		fflush(stdout);
	}
	return 0;
}
