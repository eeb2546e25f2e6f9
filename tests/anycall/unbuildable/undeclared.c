/* Calls a function that the SDK lacks. */
#include <anycall/program.h>

ANYCALL_PROGRAM(program, struct anycall_words, arguments)
{
	return getpwuid(0); /* here */
}
