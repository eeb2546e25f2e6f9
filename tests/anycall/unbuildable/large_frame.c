/* Has a buffer that is larger than the stack. */
#include <anycall/program.h>

ANYCALL_PROGRAM(program, struct anycall_words, arguments)
{
	char text[4096];

	return read(0, text, sizeof(text)); /* here */
}
