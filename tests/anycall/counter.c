/* Returns how often it has run, whoever ran it. */
#include <anycall/program.h>

int runs;

ANYCALL_PROGRAM(counter, struct anycall_words, arguments)
{
	return ++runs;
}
