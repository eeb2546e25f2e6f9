/* Calls a function that is nowhere. */
#include <anycall/program.h>

int puts(const char *text);

ANYCALL_PROGRAM(program, struct anycall_words, arguments)
{
	return puts("hello");
}
