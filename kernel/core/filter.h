/* SPDX-License-Identifier: GPL-2.0 */
#ifndef UP_CORE_FILTER_H
#define UP_CORE_FILTER_H

#include <linux/nospec.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <asm/unistd.h>

/* Where a seccomp filter has its bitmap of the calls that it always allows. 0 if unknown. */
extern unsigned long up_filter_cache;

void up_filter_init(void);

/*
 * Whether the kernel has found that the current task's filters allow call @nr
 * whatever its arguments. It then runs none of them, and logs nothing.
 */
static inline bool up_filter_always_allows(unsigned int nr)
{
	if (!up_filter_cache || READ_ONCE(current->seccomp.mode) != SECCOMP_MODE_FILTER ||
	    nr >= NR_syscalls)
		return false;
	/* Another thread gives this one a filter first, and then the mode. */
	smp_rmb();
	return test_bit(array_index_nospec(nr, NR_syscalls),
			(void *)READ_ONCE(current->seccomp.filter) + up_filter_cache);
}

#endif
