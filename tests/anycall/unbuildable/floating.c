/* Computes with floating point. */
#include <anycall/program.h>

ANYCALL_PROGRAM(program, struct anycall_words, arguments)
{
	return arguments->count * 1.5; /* here */
}
