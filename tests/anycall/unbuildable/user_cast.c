/* Takes the caller's memory for its own. */
#include <anycall/program.h>

ANYCALL_PROGRAM(program, struct anycall_words, arguments)
{
	return *(volatile char *)arguments->words[0]; /* here */
}
