/* A loop of getppid, or of a call that does not exist and so costs only the transition. */
#include <sys/syscall.h>

#include "workload.h"

static void get_parent(uint64_t count)
{
	while (count--)
		getppid();
}

static void do_nothing(uint64_t count)
{
	while (count--) {
		long result = -1;

		asm volatile("syscall" : "+a"(result) : : "rcx", "r11", "memory");
	}
}

int main(int argc, char **argv)
{
	if (argc != 4)
		errx(2, "usage: calls getppid|null WARM-UP COUNT");
	measure(strcmp(argv[1], "null") ? get_parent : do_nothing, argv + 2);
}
