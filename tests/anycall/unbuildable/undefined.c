/* Calls a function that is nowhere. */
#include <anycall/program.h>

int elsewhere(const char *text);

ANYCALL_PROGRAM(program, struct anycall_words, arguments)
{
	return elsewhere("hello"); /* here */
}
