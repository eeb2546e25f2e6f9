/* A watchpoint catches every round of a translated loop, as an access from user mode. */
#include <linux/hw_breakpoint.h>

#include "counter.h"

static long watched;

static ONE_COPY void run(void)
{
	for (int i = 0; i < ROUNDS; i++)
		asm volatile(TICK "incq %0" : "+m"(watched) : : TICK_CLOBBERS);
}

int main(void)
{
	struct perf_event_attr event = {
		.type = PERF_TYPE_BREAKPOINT,
		.bp_type = HW_BREAKPOINT_W,
		.bp_addr = (uint64_t)&watched,
		.bp_len = sizeof(watched),
		.exclude_kernel = 1,
	};

	check(count_events(event, run) == ROUNDS);
	puts("every write");
}
