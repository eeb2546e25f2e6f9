/* A protection key denies a trace what it denies the program, from the moment it changes. */
#include "aim.h"

PROBE(load, "mov (%rbx), %rax");
PROBE(store, "mov %rax, (%rbx)");

int main(void)
{
	const uint64_t targets[] = { PLAYGROUND + 16 * PAGE, PLAYGROUND + 16 * PAGE + 8 };
	static const int rights[] = { 0, PKEY_DISABLE_WRITE, PKEY_DISABLE_ACCESS, 0 };
	char *page = map_at(targets[0], 1, PROT_READ | PROT_WRITE);
	int key = pkey_alloc(0, 0);

	check(key > 0 && pkey_mprotect(page, PAGE, PROT_READ | PROT_WRITE, key) == 0);
	*page = 1;
	for (size_t i = 0; i < COUNT(rights); i++) {
		size_t faults = 0;

		check(pkey_set(key, rights[i]) == 0);
		for_each_probe(probe)
			faults += run_aimed(probe, targets, COUNT(targets));
		check(faults == (rights[i] == PKEY_DISABLE_ACCESS ? 4 : rights[i] ? 2 : 0));
	}
}
