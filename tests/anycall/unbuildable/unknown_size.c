/* Copies a string into a buffer whose size the compiler cannot tell. */
#include <anycall/program.h>

static __attribute__((noinline)) void name(char *to)
{
	strcpy(to, "name"); /* here */
}

ANYCALL_PROGRAM(program, struct anycall_words, arguments)
{
	name((char *)arguments);
	return 0;
}
