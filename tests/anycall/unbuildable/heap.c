/* Allocates memory. */
#include <anycall/program.h>

ANYCALL_PROGRAM(program, struct anycall_words, arguments)
{
	return !malloc(8); /* here */
}
