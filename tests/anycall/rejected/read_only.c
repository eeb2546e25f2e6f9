/* Writes to a mapping that is for reading. */
#include <anycall/program.h>

ANYCALL_PROGRAM(program, struct anycall_words, arguments)
{
	struct anycall_mapping mapping;
	volatile char *byte = (char *)anycall_map_readonly(&mapping, arguments->words[0], 1);

	if (!byte)
		return 1;
	*byte = 4; /* here */
	anycall_unmap(&mapping);
	return 0;
}
