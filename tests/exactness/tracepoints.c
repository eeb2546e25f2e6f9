/* The system-call tracepoints fire for every call of a translated loop. */
#include "counter.h"

#define EVENTS "/sys/kernel/tracing/events/syscalls/"

static ONE_COPY void run(void)
{
	for (int i = 0; i < ROUNDS; i++)
		tick();
}

static long hits(const char *id)
{
	return count_events(
		(struct perf_event_attr){ .type = PERF_TYPE_TRACEPOINT, .config = read_number(id) }, run);
}

int main(void)
{
	check(hits(EVENTS "sys_enter_getppid/id") == ROUNDS);
	check(hits(EVENTS "sys_exit_getppid/id") == ROUNDS);
	puts("every entry and exit");
}
