/* Has a table of pointers to strings. */
#include <anycall/program.h>

static const char *const names[] = { "even", "odd" };

ANYCALL_PROGRAM(program, struct anycall_words, arguments)
{
	return puts(names[arguments->count % 2]); /* here */
}
