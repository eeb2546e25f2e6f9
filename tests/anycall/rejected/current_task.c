/* Newer kernels inline this helper, so that no call is left to refuse. */
#include <anycall/program.h>

static uint64_t (*const bpf_get_current_task)(void) = (void *)35;

ANYCALL_PROGRAM(program, struct anycall_words, arguments)
{
	return bpf_get_current_task() >> 12;
}
