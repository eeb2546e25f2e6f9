/* The CPU number in the rseq area follows a thread that moves in mid-chain. */
#include "restartable.h"

int main(void)
{
	volatile struct rseq *area = own_rseq();

	check(sysconf(_SC_NPROCESSORS_ONLN) >= 2);
	for (unsigned int i = 0; i < ROUNDS; i++) {
		unsigned long cpu = i / 4 % 2, mask = 1UL << cpu;

		check(call(SYS_sched_setaffinity, 0, sizeof(mask), (long)&mask) == 0);
		check(area->cpu_id == cpu && area->cpu_id_start == cpu);
	}
	puts("always current");
}
