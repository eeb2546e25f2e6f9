/* The system-call tracepoints fire for each call of a translated loop, with its arguments and result. */
#include "counter.h"

#define EVENTS "/sys/kernel/tracing/events/"
#define RECORD_PAGES 32

/* A perf sample with the record of raw_syscalls: a call's number, then its arguments or its result. */
struct __attribute__((packed)) sample {
	struct perf_event_header header;
	uint32_t size;
	uint64_t common;
	long number, values[];
};

static ONE_COPY void run(void)
{
	for (long i = 0; i < ROUNDS; i++) {
		tick();
		call(SYS_lseek, -1, i, 3 * i);
	}
}

static long hits(const char *id)
{
	return count_events(
		(struct perf_event_attr){ .type = PERF_TYPE_TRACEPOINT, .config = read_number(id) }, run);
}

static void print_records(const char *id, int value_count)
{
	struct perf_event_attr event = { .type = PERF_TYPE_TRACEPOINT,
					 .size = sizeof(event),
					 .config = read_number(id),
					 .sample_period = 1,
					 .sample_type = PERF_SAMPLE_RAW };
	int fd = syscall(SYS_perf_event_open, &event, 0, -1, -1, 0);
	struct perf_event_mmap_page *control =
		mmap(NULL, (1 + RECORD_PAGES) * PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	const struct sample *sample;
	long seeks = 0;

	check(control != MAP_FAILED);
	run();
	for (uint64_t at = 0, end = control->data_head; at < end; at += sample->header.size) {
		sample = (void *)control + PAGE + at;
		check(sample->header.type == PERF_RECORD_SAMPLE);
		if (sample->number != SYS_lseek)
			continue;
		seeks++;
		for (int i = 0; i < value_count; i++)
			printf("%ld%c", sample->values[i], i + 1 < value_count ? ' ' : '\n');
	}
	check(seeks == ROUNDS && munmap(control, (1 + RECORD_PAGES) * PAGE) == 0 && close(fd) == 0);
}

int main(void)
{
	check(hits(EVENTS "syscalls/sys_enter_getppid/id") == ROUNDS);
	check(hits(EVENTS "syscalls/sys_exit_getppid/id") == ROUNDS);
	print_records(EVENTS "raw_syscalls/sys_enter/id", 3);
	print_records(EVENTS "raw_syscalls/sys_exit/id", 1);
}
