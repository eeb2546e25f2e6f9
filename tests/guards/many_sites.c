/* A program with more hot sites than a process may have sites or traces. */
#include <underpass.h>

#include "harness.h"

int main(void)
{
	long sum = 0;

	for (int i = 0; i < 12; i++)
		asm volatile(".rept " STRING(UP_MAX_SITES) " + 50;" TICK "inc %0; .endr"
			     : "+r"(sum)
			     :
			     : TICK_CLOBBERS);
	printf("%ld\n", sum);
}
