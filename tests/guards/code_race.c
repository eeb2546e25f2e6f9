/*
 * One thread changes code that another is running in a long trace. Once the change has returned
 * and the runner has heard of it, the old code may not run again, even later in the same trace.
 */
#include "code.h"

#define CHANGES 24

static volatile int announced, finished;
static volatile long rounds;
static code_fn *code;

/* Returns from code that is gone, with a result that is never too old. */
static void on_fault(int number UNUSED, siginfo_t *info, void *context)
{
	greg_t *frame = registers(context);

	check((uint64_t)info->si_addr - (uint64_t)code < PAGE);
	frame[REG_RAX] = INT32_MAX;
	frame[REG_RIP] = *(greg_t *)frame[REG_RSP];
	frame[REG_RSP] += 8;
}

static void *run(void *argument UNUSED)
{
	pin(1);
	handle_faults(on_fault);
	while (!finished) {
		int version;

		tick();
		for (int delay = 1000; opaque(delay); delay--)
			;
		version = announced;
		check(code() >= version);
		rounds++;
	}
	return NULL;
}

static void write_leaf(const char *path, off_t offset, int version)
{
	uint8_t leaf[] = { 0xb8, version, 0, 0, 0, 0xc3 };

	/* QEMU drops its own translation before a store lands, so another CPU can keep the old bytes. */
	for (int i = 0; i < 2; i++)
		write_file(path, offset, leaf, sizeof(leaf));
}

static void map_version(int version)
{
	unlink("code");
	write_leaf("code", 0, version);
	code = map_code("code", code);
}

static void announce(int version, long then_rounds)
{
	announced = version;
	for (long goal = rounds + then_rounds; rounds < goal;)
		usleep(1000);
}

int main(void)
{
	pthread_t runner;

	map_version(0);
	runner = start_thread(run, NULL);
	pin(0);
	for (int i = 0; i < CHANGES; i++) {
		int old = 2 * i, new = old + 1;

		map_version(old);
		announce(old, 100);
		if (i % 4 == 0)
			map_version(new);
		else if (i % 4 == 1)
			write_leaf("code", 0, new);
		else if (i % 4 == 2)
			write_leaf("/proc/self/mem", (off_t)code, new);
		else
			check(munmap(code, PAGE) == 0);
		announce(new, 3);
	}
	finished = 1;
	join(runner);
	puts("no stale code ran");
}
