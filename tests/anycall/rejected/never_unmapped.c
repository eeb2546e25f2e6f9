/* Keeps a mapping. */
#include <anycall/program.h>

ANYCALL_PROGRAM(program, struct anycall_words, arguments)
{
	struct anycall_mapping mapping;
	volatile int *number = anycall_map(&mapping, (void __user *)arguments->words[0], sizeof(int)); /* here */

	if (number)
		*number = 4;
	return 0;
}
