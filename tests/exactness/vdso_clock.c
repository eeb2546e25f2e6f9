/* The vDSO's clock, read in a trace, agrees with the kernel's. */
#include "harness.h"

int main(void)
{
	long last = 0;

	for (int i = 0; i < 4 * ROUNDS; i++) {
		long from_vdso = now_ns();
		struct timespec time;

		check(from_vdso >= last);
		check(call(SYS_clock_gettime, CLOCK_MONOTONIC, (long)&time, 0) == 0);
		last = time.tv_sec * 1000000000 + time.tv_nsec;
		check(last >= from_vdso);
	}
	puts("monotonic");
}
