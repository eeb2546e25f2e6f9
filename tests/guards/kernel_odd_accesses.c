/* The rare accesses, some of which reach past their operand, fault at a kernel address. */
#include "canary.h"
#include "odd_accesses.h"

int main(int argc, char **argv)
{
	const uint64_t *targets = kernel_addresses(argc, argv);

	for_each_probe(probe)
		check(run_aimed(probe, targets, KERNEL_ADDRESSES) == KERNEL_ADDRESSES);
	check_canary();
}
