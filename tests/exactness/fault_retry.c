/* A handler mends a pointer or a page and retries, and the instruction then happens just once. */
#include "harness.h"

static long *page, spare, faults;

static void on_fault(int number UNUSED, siginfo_t *info, void *context)
{
	check(info->si_addr == (void *)registers(context)[REG_RBX]);
	if (info->si_addr)
		check(mprotect(page, PAGE, PROT_READ | PROT_WRITE) == 0);
	else
		registers(context)[REG_RBX] = (greg_t)&spare;
	faults++;
}

int main(void)
{
	static long good;
	long before = 0, after = 0, *pointers[20];

	page = map_pages(1, PROT_READ | PROT_WRITE, MAP_PRIVATE);
	handle_faults(on_fault);
	for (size_t i = 0; i < COUNT(pointers); i++)
		pointers[i] = i == 10 ? NULL : i == 15 ? page : &good;
	for (size_t i = 0; i < ROUNDS; i++) {
		long *pointer = pointers[i % COUNT(pointers)];

		if (i % COUNT(pointers) == 0)
			check(mprotect(page, PAGE, PROT_READ) == 0);
		asm volatile(TICK "incq %0; incq (%%rbx); incq %1"
			     : "+m"(before), "+m"(after), "+b"(pointer)
			     :
			     : TICK_CLOBBERS);
	}
	check(before == ROUNDS && after == ROUNDS && good + spare + *page == ROUNDS);
	printf("%ld faults: %ld, %ld, %ld\n", faults, good, spare, *page);
}
