/* Has a function try each instruction that would load a segment, and with it a ring. */
#include "suite.h"

int main(void)
{
	way = NATIVE;
	check(safecall_open(&gate) == 0 && CALL(hide) == 0);
	for (int which = 0; which < HIDDEN_TRANSFERS; which++)
		check(CALL(hidden_transfer, which) == -ENOTRECOVERABLE && CALL(intact));
	printf("%d\n", HIDDEN_TRANSFERS);
}
