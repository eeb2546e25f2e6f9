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
#include <asm/fpu/api.h>
#include <asm/insn.h>
#include <asm/syscall.h>
#include <asm/text-patching.h>
#include <asm/tlbflush.h>

#include "compat.h"

/* They are bound as static calls, since under IBT an indirect call to one of them may fault. */
#define PRIVATE(id, name) DECLARE_STATIC_CALL(up_##id, name)
#include "private.inc"
#undef PRIVATE

/* Runs the handler of call @nr. It is bound to the kernel's own, where that has one. */
long up_sys_call_by_table(const struct pt_regs *regs, unsigned int nr);
DECLARE_STATIC_CALL(up_sys_call, up_sys_call_by_table);
/* The handlers by number, or NULL: only a kernel with KALLSYMS_ALL names the table. */
extern const sys_call_ptr_t *up_sys_call_table;

/* Bound only on a kernel with BTF. */
DECLARE_STATIC_CALL(up_btf_find, btf_find_by_name_kind);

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
