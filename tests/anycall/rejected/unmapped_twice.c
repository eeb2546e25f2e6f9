/* Ends a mapping twice. */
#include <anycall/program.h>

ANYCALL_PROGRAM(program, struct anycall_words, arguments)
{
	struct anycall_mapping mapping;
	volatile int *number = anycall_map(&mapping, (void __user *)arguments->words[0], sizeof(int));

	if (!number)
		return 1;
	anycall_unmap(&mapping);
	anycall_unmap(&mapping); /* here */
	return 0;
}
