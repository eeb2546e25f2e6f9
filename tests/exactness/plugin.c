/* A library for library_swap. Its builds differ only in CONSTANT. */
#include "harness.h"

int plugin(void)
{
	tick();
	return CONSTANT;
}
