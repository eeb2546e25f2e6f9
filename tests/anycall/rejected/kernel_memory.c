/* The verifier allows this helper, and the module does not. */
#include <anycall/program.h>

static long (*const bpf_probe_read_kernel)(void *, uint32_t, const void *) = (void *)113;

ANYCALL_PROGRAM(program, struct anycall_words, arguments)
{
	return bpf_probe_read_kernel(arguments, 8, (const void *)arguments->count);
}
