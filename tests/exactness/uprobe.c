/* A uprobe that is placed in translated code fires in every round. */
#include "code.h"
#include "counter.h"

#define EVENT_TYPE "/sys/bus/event_source/devices/uprobe/type"

static code_fn *code;

static void run(void)
{
	expect_code(code, 1);
}

int main(void)
{
	struct perf_event_attr event = {
		.uprobe_path = (uint64_t)"code",
		.probe_offset = offsetof(struct code, move),
	};

	if (access(EVENT_TYPE, F_OK)) {
		puts("no uprobes");
		return 0;
	}
	event.type = read_number(EVENT_TYPE);
	write_code("code", 1);
	code = map_code("code", NULL);
	check(count_events(event, run) == ROUNDS);
}
