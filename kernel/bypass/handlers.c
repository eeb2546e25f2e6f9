// SPDX-License-Identifier: GPL-2.0
/*
 * Gives system calls their shortcuts. A shortcut in loop.S makes one system call
 * through a static call. It is bound when the first image needs it, and stays.
 * A call may sleep, so it cannot be made from an image, which could be freed.
 */
#include "chain.h"

#define HANDLER(n)	DEFINE_STATIC_CALL_NULL(up_handler_##n, *(sys_call_ptr_t)NULL)
#include "handlers.inc"
#undef HANDLER

static struct handler {
	struct static_call_key *key;
	void *trampoline;
} handlers[UP_HANDLERS] __ro_after_init;

static DEFINE_MUTEX(lock);	/* for these: */
static unsigned int numbers[UP_HANDLERS], bound;

/* The address of the shortcut for call @nr, or 0 if it can have none. May sleep. */
unsigned long up_handler_shortcut(unsigned int nr)
{
	unsigned int i;

	if (nr == __NR_ioctl)
		return (unsigned long)up_loop_ioctl;
	if (!up_sys_call_table || !up_call_is_always_inner(nr))
		return 0;
	mutex_lock(&lock);
	for (i = 0; i < bound && numbers[i] != nr; i++)
		continue;
	if (i == bound && i < UP_HANDLERS) {
		__static_call_update(handlers[i].key, handlers[i].trampoline,
				     up_sys_call_table[array_index_nospec(nr, NR_syscalls)]);
		numbers[bound++] = nr;
	}
	mutex_unlock(&lock);
	return i < UP_HANDLERS ? up_loop_shortcuts[i] : 0;
}

void __init up_handlers_init(void)
{
#define HANDLER(n) \
	(handlers[n] = (struct handler){ &STATIC_CALL_KEY(up_handler_##n), \
					 STATIC_CALL_TRAMP_ADDR(up_handler_##n) })
#include "handlers.inc"
}
