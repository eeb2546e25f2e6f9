/* Uses a mapping that may have failed. */
#include <anycall/program.h>

ANYCALL_PROGRAM(program, struct anycall_words, arguments)
{
	struct anycall_mapping mapping;
	volatile int *number = anycall_map(&mapping, (void __user *)arguments->words[0], sizeof(int));

	*number = 4; /* here */
	anycall_unmap(&mapping);
	return 0;
}
