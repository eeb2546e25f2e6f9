/* Has a function fault a thousand times, and prints the milliseconds that this took. */
#include "suite.h"

int main(void)
{
	long start = now_ns();

	check(safecall_open(&gate) == 0);
	for (int i = 0; i < 1000; i++)
		check(CALL(fault, FAULT_DIVIDE, 0, false) == -ENOTRECOVERABLE);
	printf("%ld\n", (now_ns() - start) / 1000000);
}
