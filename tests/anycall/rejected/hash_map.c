/* The values of such a map can be freed while a call blocks. */
#include <anycall/program.h>

static void *(*const bpf_map_lookup_elem)(void *, const void *) = (void *)1;

struct {
	int (*type)[1];
	int (*max_entries)[1];
	uint64_t *key, *value;
} table __attribute__((section(".maps")));

ANYCALL_PROGRAM(program, struct anycall_words, arguments)
{
	uint64_t key = arguments->count;

	return bpf_map_lookup_elem(&table, &key) != NULL;
}
