/* Every kind of access faults precisely at every kind of bad page, and leaves nothing half done. */
#include "accesses.h"

int main(void)
{
	const uint64_t end = PLAYGROUND + PLAYGROUND_PAGES * PAGE;
	const uint64_t forbidden = end, read_only = end + PAGE, past_file = end + 2 * PAGE;
	const uint64_t targets[] = { 0, forbidden, read_only, past_file, end + 3 * PAGE, end - 4 };

	map_at(forbidden, 1, PROT_NONE);
	map_at(read_only, 1, PROT_READ | PROT_WRITE);
	*(volatile char *)read_only = 1;
	check(mprotect((void *)read_only, PAGE, PROT_READ) == 0);
	check(mmap((void *)past_file, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
		   memfd_create("empty", 0), 0) != MAP_FAILED);
	for_each_probe(probe)
		check(run_aimed(probe, targets, COUNT(targets)) >= COUNT(targets) - 2);
}
