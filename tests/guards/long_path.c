/* A path that is longer than the supervisor follows one, and a short one beside it. */
#include <underpass.h>

#include "harness.h"

int main(void)
{
	long word = 1, sum = 0;

	for (int i = 0; i < 50; i++)
		asm volatile(TICK TICK ".rept 6 * " STRING(UP_MAX_DEPTH) "; add %1, %0; .endr"
			     : "+r"(sum)
			     : "m"(word)
			     : TICK_CLOBBERS);
	printf("%ld\n", sum);
}
