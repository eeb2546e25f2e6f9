/* Rare accesses have the same effects and the same faults, translated or not. */
#include "odd_accesses.h"

int main(void)
{
	const uint64_t end = PLAYGROUND + PLAYGROUND_PAGES * PAGE;
	const uint64_t targets[] = { 0, end, end - 1, HARMLESS + 1, HARMLESS | 1UL << 62 };

	for_each_probe(probe)
		check(run_aimed(probe, targets, COUNT(targets)) >= 2);
}
