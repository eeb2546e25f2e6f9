/* A perf sampler on the calling thread, which records instruction pointers. */
#pragma once

#include <linux/perf_event.h>

#include "harness.h"

#define SAMPLER_PAGES 16

struct sampler {
	int fd;
	volatile struct perf_event_mmap_page *control;
	const struct sample {
		struct perf_event_header header;
		uint64_t ip;
	} *samples;
};

/* `event` is a software event. The buffer holds 4,096 samples. */
static inline struct sampler start_sampler(int event, long period, bool only_user)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE,
					.size = sizeof(attr),
					.config = event,
					.sample_period = period,
					.sample_type = PERF_SAMPLE_IP,
					.exclude_kernel = only_user };
	int fd = syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0);
	char *start;

	check(fd >= 0);
	start = mmap(NULL, (1 + SAMPLER_PAGES) * PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	check(start != MAP_FAILED);
	return (struct sampler){ fd, (void *)start, (void *)(start + PAGE) };
}

static inline long sample_count(const struct sampler *sampler)
{
	return sampler->control->data_head / sizeof(struct sample);
}
