/* Has a function that calls itself. */
#include <anycall/program.h>

static long fibonacci(long n)
{
	return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); /* here */
}

ANYCALL_PROGRAM(program, struct anycall_words, arguments)
{
	return fibonacci(arguments->count);
}
