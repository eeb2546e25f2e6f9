/* Prints the nanoseconds that ten of each of some calls take, which under --icount are instructions. */
#include <limits.h>

#include "harness.h"

#define BATCH 10

static ONE_COPY long batch_ns(int count, long number, long first, long second, long third)
{
	long start = now_ns();

	while (count--)
		call(number, first, second, third);
	return now_ns() - start;
}

/*
 * The quickest batch met no interrupt, and ran beside no other task. An empty one is taken off,
 * since the clock's own instructions change with the time of day.
 */
static long cost(long number, long first, long second, long third)
{
	long least[2] = { LONG_MAX, LONG_MAX };

	for (int batch = 0; batch < 400; batch++) {
		long time = batch_ns(batch % 2 * BATCH, number, first, second, third);

		if (time < least[batch % 2])
			least[batch % 2] = time;
	}
	return least[1] - least[0];
}

int main(void)
{
	char byte;

	printf("%ld\n", cost(SYS_getppid, 0, 0, 0));
	printf("%ld\n", cost(SYS_read, open("/dev/zero", O_RDONLY), (long)&byte, 1));
	printf("%ld\n", cost(-1, 0, 0, 0));
}
