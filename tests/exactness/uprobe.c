/* A uprobe that is placed in translated code fires in every round. */
#include "code.h"
#include "counter.h"

static code_fn *code;

static void run(void)
{
	expect_code(code, 1);
}

int main(void)
{
	struct perf_event_attr event = {
		.type = read_number("/sys/bus/event_source/devices/uprobe/type"),
		.uprobe_path = (uint64_t)"code",
		.probe_offset = offsetof(struct code, move),
	};

	write_code("code", 1);
	code = map_code("code", NULL);
	check(count_events(event, run) == ROUNDS);
}
