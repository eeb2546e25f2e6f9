/* Reads the caller's memory directly, inside a loop. */
#include <anycall/program.h>

ANYCALL_STEP(step, uint32_t index, struct anycall_words *arguments, void *fixed)
{
	return fixed || arguments->words[0][index]; /* here */
}

ANYCALL_PROGRAM(program, struct anycall_words, arguments)
{
	return anycall_loop(10, step, arguments, NULL);
}
