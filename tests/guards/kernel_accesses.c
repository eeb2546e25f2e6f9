/* Every addressing form, the stack pointer among them, faults at a kernel address. */
#include "accesses.h"
#include "canary.h"

int main(int argc, char **argv)
{
	const uint64_t *targets = kernel_addresses(argc, argv);

	for_each_probe(probe)
		check(run_aimed(probe, targets, KERNEL_ADDRESSES) == KERNEL_ADDRESSES);
	check_canary();
}
