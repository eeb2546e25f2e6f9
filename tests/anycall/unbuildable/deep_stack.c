/* Has two frames that fit the stack only one at a time. */
#include <anycall/program.h>

static __attribute__((noinline)) long inner(void)
{
	char text[300];

	return read(0, text, sizeof(text));
}

ANYCALL_PROGRAM(program, struct anycall_words, arguments)
{
	char text[300];

	read(0, text, sizeof(text));
	return inner(); /* here */
}
