/* SPDX-License-Identifier: GPL-2.0 */
#ifndef UP_CORE_PRIVATE_H
#define UP_CORE_PRIVATE_H

#include <linux/audit.h>
#include <linux/entry-common.h>
#include <linux/perf_event.h>
#include <linux/sched/cputime.h>
#include <linux/seccomp.h>
#include <linux/set_memory.h>
#include <linux/static_call.h>
#include <linux/task_work.h>
#include <linux/vmalloc.h>
#include <asm/insn.h>
#include <asm/syscall.h>
#include <asm/text-patching.h>

#include "compat.h"

/*
 * The functions that the kernel does not export. They are bound as static
 * calls, since under IBT an indirect call to one of them may fault.
 */
#define UP_DECLARE_PRIVATE(name) DECLARE_STATIC_CALL(up_##name, name)

UP_DECLARE_PRIVATE(x64_sys_call);
UP_DECLARE_PRIVATE(__secure_computing);
UP_DECLARE_PRIVATE(__audit_syscall_entry);
UP_DECLARE_PRIVATE(__audit_syscall_exit);
UP_DECLARE_PRIVATE(syscall_exit_to_user_mode_work);
UP_DECLARE_PRIVATE(task_work_add);
UP_DECLARE_PRIVATE(task_work_cancel);
UP_DECLARE_PRIVATE(pidfd_get_pid);
UP_DECLARE_PRIVATE(task_work_run);
UP_DECLARE_PRIVATE(task_call_func);
UP_DECLARE_PRIVATE(task_sched_runtime);
UP_DECLARE_PRIVATE(wake_up_state);
UP_DECLARE_PRIVATE(perf_event_overflow);
UP_DECLARE_PRIVATE(set_memory_ro);
UP_DECLARE_PRIVATE(set_memory_x);
UP_DECLARE_PRIVATE(insn_decode);
UP_DECLARE_PRIVATE(text_poke_copy);
UP_DECLARE_PRIVATE(text_poke_set);
UP_DECLARE_PRIVATE(text_poke_sync);
UP_DECLARE_PRIVATE(vunmap_range);
DECLARE_STATIC_CALL(up_vmalloc_range, UP_VMALLOC_RANGE);

#define up_private(id) static_call(up_##id)

/* Points the static call @id at the kernel's function @name. False if there is none. */
#define UP_BIND_AS(id, name) ({						\
	unsigned long found = up_private_find(__stringify(name));	\
									\
	static_call_update(id, (typeof(&(name)))found);			\
	!!found;							\
})

/* It is static in the kernel, so no header has it. */
struct btf *btf_get_module_btf(const struct module *module);

int up_private_init(void);
/* The address of a kernel symbol, or 0. The second also logs a missing one as an error. */
unsigned long up_private_lookup(const char *name);
unsigned long up_private_find(const char *name);

#endif
