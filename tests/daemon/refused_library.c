/* A safe library that builds, and that the module refuses: ring 1 has no privileged instructions. */
#include <underpass/safe.h>

SAFE_LIBRARY(tickets, 1);

SAFE_ENTRY(take, void)
{
	asm volatile("wbinvd");
	return 0;
}
