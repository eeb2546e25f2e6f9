/* A loop of calls to an empty safe function, or of a call to compare it with. */
#include "safe_empty_stubs.h"
#include "workload.h"

static struct empty_library library;

__attribute__((noipa)) static long nothing(void)
{
	return 0;
}

static void plain(uint64_t count)
{
	while (count--)
		if (nothing())
			errx(1, "a call failed");
}

/* The coarse clock reads no counter, so it is the nearest to an empty vDSO function. */
static void vdso(uint64_t count)
{
	while (count--)
		now(CLOCK_MONOTONIC_COARSE);
}

static void get_parent(uint64_t count)
{
	while (count--)
		getppid();
}

static void safe(uint64_t count)
{
	while (count--)
		if (empty_call(&library))
			errx(1, "a call failed");
}

int main(int argc, char **argv)
{
	int error;

	if (argc != 5)
		errx(2, "usage: safe_calls LIBRARY plain|vdso|getppid|gate|jmps WARM-UP COUNT");
	error = empty_open(&library, argv[1]);
	if (error)
		errx(1, "%s", safecall_error(error));
	library.link.way = strcmp(argv[2], "jmps") ? SAFECALL_GATE : SAFECALL_JMPS;
	measure(!strcmp(argv[2], "plain")   ? plain :
		!strcmp(argv[2], "vdso")    ? vdso :
		!strcmp(argv[2], "getppid") ? get_parent : safe, argv + 3);
}
