/* A watchpoint that the loop itself switches on and off catches every write in between. */
#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>

#include "harness.h"

static long watched;

int main(void)
{
	struct perf_event_attr event = {
		.size = sizeof(event),
		.type = PERF_TYPE_BREAKPOINT,
		.bp_type = HW_BREAKPOINT_W,
		.bp_addr = (uint64_t)&watched,
		.bp_len = sizeof(watched),
		.disabled = 1,
		.exclude_kernel = 1,
	};
	int counter = syscall(SYS_perf_event_open, &event, 0, -1, -1, 0);
	uint64_t count;

	check(counter >= 0);
	for (int i = 0; i < ROUNDS; i++) {
		asm volatile(TICK TICK : : : TICK_CLOBBERS);
		check(ioctl(counter, PERF_EVENT_IOC_ENABLE, 0) == 0);
		asm volatile("incq %0" : "+m"(watched));
		check(ioctl(counter, PERF_EVENT_IOC_DISABLE, 0) == 0);
	}
	check(read(counter, &count, sizeof(count)) == sizeof(count) && count == ROUNDS);
	puts("every write");
}
