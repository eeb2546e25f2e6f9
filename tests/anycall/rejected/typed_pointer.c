/* The verifier inlines this kfunc, so only the load shows that it was called. */
#include <anycall/program.h>

struct timespec64 {
	long long tv_sec;
} __attribute__((preserve_access_index));

extern void *bpf_rdonly_cast(const void *, uint32_t) __attribute__((section(".ksyms")));

static __attribute__((noinline)) long peek(uint64_t address)
{
	struct timespec64 *time;

	time = bpf_rdonly_cast((void *)address, __builtin_btf_type_id(*(struct timespec64 *)0, 1));
	return time->tv_sec & 0xff;
}

ANYCALL_PROGRAM(typed_pointer, struct anycall_words, arguments)
{
	return peek((uint64_t)arguments->words[0]);
}
