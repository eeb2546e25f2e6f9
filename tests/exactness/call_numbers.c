/* One hot site makes calls of many numbers, among them invalid ones and ones that end a chain. */
#include "harness.h"

static ONE_COPY long make_last(long number, long argument)
{
	long result = 0;

	for (long left = opaque(50); left--;) {
		long last = opaque((long)!left);

		result = call(SYS_getuid + last * (number - SYS_getuid), argument, 0, 0);
	}
	return result;
}

int main(void)
{
	static const long numbers[] = {
		-1, -4096, 1000, 335 + 60, INT32_MAX, INT32_MIN, 0x40000000 | SYS_getuid,
		1L << 32 | SYS_close, -(1L << 32) | SYS_close, SYS_restart_syscall, SYS_munmap,
		SYS_execve, SYS_arch_prctl,
	};
	long child;

	for (size_t i = 0; i < COUNT(numbers); i++)
		printf("%#lx: %ld\n", numbers[i], make_last(numbers[i], -1));
	fflush(stdout);
	/* A high half must not hide from the chain which call this is. */
	for (long high = 0; high < 2; high++) {
		child = make_last(high << 32 | SYS_fork, 0);
		if (!child)
			make_last(high << 32 | SYS_exit_group, 42);
		printf("child status %#x\n", wait_for(child));
		fflush(stdout);
	}
}
