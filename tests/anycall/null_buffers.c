/* The verifier of Linux 6 lets these through, so the module must cope. */
#include <anycall/program.h>

struct {
	int (*type)[2];
	int (*max_entries)[2];
	uint32_t *key;
	uint64_t (*value)[6];
} table __attribute__((section(".maps"), used));

/* The lookup fails, and nothing checks. */
ANYCALL_PROGRAM(null_buffers, struct anycall_words, arguments)
{
	uint32_t key = arguments->count;
	void *(*const lookup)(void *, const void *) = (void *)1;
	uint64_t *none = lookup(&table, &key);
	uint64_t user = (uint64_t)anycall_scratch();

	return (up_anycall_copy_in(none, 8, user) == -EFAULT) +
	       (up_anycall_copy_in(none, 24, user) == -EFAULT) +
	       (up_anycall_copy_out(none, 4, user) == -EFAULT) +
	       (up_anycall_copy_out(none, 24, user) == -EFAULT) +
	       (up_anycall_string_in(none, 24, user) == -EFAULT) +
	       (up_anycall_syscall6(none, 48, __NR_getpid) == -EFAULT);
}
