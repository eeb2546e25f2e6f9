/* A safe library that does nothing. */
#include <underpass/safe.h>

SAFE_LIBRARY(empty, 1);

SAFE_ENTRY(call, void)
{
	return 0;
}
