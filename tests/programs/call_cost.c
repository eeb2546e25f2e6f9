/* Prints the nanoseconds that ten of each of some calls take, which under --icount are instructions. */
#include <limits.h>

#include "harness.h"

#define BATCH 10

/* The quickest batch met no interrupt, and ran beside no other task. */
static ONE_COPY long cost(long number, long first, long second, long third)
{
	long least = LONG_MAX;

	for (int batch = 0; batch < 200; batch++) {
		long start = now_ns(), time;

		for (int i = 0; i < BATCH; i++)
			call(number, first, second, third);
		time = now_ns() - start;
		least = time < least ? time : least;
	}
	return least;
}

int main(void)
{
	char byte;

	printf("%ld\n", cost(SYS_getppid, 0, 0, 0));
	printf("%ld\n", cost(SYS_read, open("/dev/zero", O_RDONLY), (long)&byte, 1));
	printf("%ld\n", cost(-1, 0, 0, 0));
}
