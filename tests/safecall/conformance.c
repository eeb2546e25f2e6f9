/*
 * Runs every case through one way in, and prints a line for each. conformance.sh loads what it needs.
 *
 * usage: conformance gate|trap|direct|jmps [CASE]
 */
#include "behaviour.h"
#include "guards.h"

extern const struct test_case __start_cases[], __stop_cases[];

/* The module's counts of calls to the subject, in the order of enum way. */
struct counts {
	uint64_t calls[NATIVE];
};

static struct counts count_calls(void)
{
	static struct up_safe_entry entries[UP_SAFE_MAX_ENTRIES];
	struct up_safe_status status = { .entries = (uint64_t)entries };
	int fd = open("/dev/underpass", O_RDWR);

	for (;; status.position++) {
		check(ioctl(fd, UP_IOC_SAFE_STATUS, &status) == 0);
		if (!strcmp(status.name, "subject"))
			break;
	}
	close(fd);
	return (struct counts){ { status.gate_calls, status.trapped_calls, status.direct_calls } };
}

static int run(const struct test_case *test)
{
	pid_t child = start_child();

	if (child)
		return wait_for(child);
	become(GRANTED, GRANTED);
	/* On each CPU, a caller's first call checks its grant, and is never a direct one. */
	if (way == DIRECT)
		pin(0);
	for (int i = 0; i < 3; i++)
		check(CALL(hide) == 0);
	test->run();
	check(CALL(intact));
	_exit(0);
}

int main(int count, char **words)
{
	static const char *const ways[] = { "gate", "trap", "direct", "jmps" };
	bool failed = false;

	check(count > 1 && safecall_open(&gate) == 0);
	program_way = words[1];
	while (strcmp(ways[way], program_way))
		check(++way < COUNT(ways));
	if (count > 2 && !strcmp(words[2], "--executed")) {
		check_identity();
		return 0;
	}

	for (const struct test_case *test = __start_cases; test < __stop_cases; test++) {
		struct counts before, after;
		int status;

		if (count > 2 && strcmp(words[2], test->name))
			continue;
		before = count_calls();
		status = run(test);
		after = count_calls();
		printf("%s %#x", test->name, status);
		for (int i = 0; i < NATIVE; i++)
			printf(" %lu", after.calls[i] - before.calls[i]);
		putchar('\n');
		failed |= status;
	}
	return failed;
}
