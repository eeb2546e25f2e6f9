/* Uses a mapping that has ended. */
#include <anycall/program.h>

ANYCALL_PROGRAM(program, struct anycall_words, arguments)
{
	struct anycall_mapping mapping;
	volatile int *number = anycall_map(&mapping, (void __user *)arguments->words[0], sizeof(int));

	if (!number)
		return 1;
	*number = 4;
	anycall_unmap(&mapping);
	*number = 4; /* here */
	return 0;
}
