/* SPDX-License-Identifier: GPL-2.0 */
#ifndef UP_CORE_PRIVATE_H
#define UP_CORE_PRIVATE_H

#include <linux/audit.h>
#include <linux/entry-common.h>
#include <linux/seccomp.h>
#include <linux/set_memory.h>
#include <linux/static_call.h>
#include <linux/task_work.h>
#include <linux/vmalloc.h>
#include <asm/syscall.h>
#include <asm/text-patching.h>

#include "compat.h"

typedef void *up_vmalloc_range_t(unsigned long size, unsigned long align, unsigned long start,
				 unsigned long end, gfp_t gfp, pgprot_t prot,
				 unsigned long flags, int node, const void *caller);

#define UP_SAME_NAME(each, name) each(name, #name, typeof(name))

/*
 * The functions that the kernel does not export. They are bound as static
 * calls, since under IBT an indirect call to one of them may fault.
 */
#define UP_PRIVATE_FUNCTIONS(each)						\
	UP_SAME_NAME(each, x64_sys_call)					\
	UP_SAME_NAME(each, __secure_computing)					\
	UP_SAME_NAME(each, __audit_syscall_entry)				\
	UP_SAME_NAME(each, syscall_exit_to_user_mode_work)			\
	UP_SAME_NAME(each, task_work_add)					\
	UP_SAME_NAME(each, task_work_cancel)					\
	UP_SAME_NAME(each, set_memory_ro)					\
	UP_SAME_NAME(each, set_memory_x)					\
	UP_SAME_NAME(each, text_poke_copy)					\
	UP_SAME_NAME(each, text_poke_set)					\
	UP_SAME_NAME(each, text_poke_sync)					\
	UP_SAME_NAME(each, vunmap_range)					\
	each(vmalloc_range, UP_VMALLOC_RANGE_NAME, up_vmalloc_range_t)

#define UP_DECLARE_PRIVATE(id, name, type) DECLARE_STATIC_CALL(up_##id, *(type *)NULL);
UP_PRIVATE_FUNCTIONS(UP_DECLARE_PRIVATE)

#define up_private(id) static_call(up_##id)

int up_private_init(void);
/* The address of a kernel symbol. If there is none, says so by name and returns 0. */
unsigned long up_private_find(const char *name);

#endif
