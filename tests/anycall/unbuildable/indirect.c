/* Calls through a pointer. */
#include <anycall/program.h>

ANYCALL_PROGRAM(program, struct anycall_words, arguments)
{
	return ((int (*)(void))arguments->count)(); /* here */
}
