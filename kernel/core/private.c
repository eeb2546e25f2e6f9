// SPDX-License-Identifier: GPL-2.0
/* Finds the kernel's unexported functions. */
#include <linux/kallsyms.h>
#include <linux/kprobes.h>

#include "private.h"

#define DEFINE_PRIVATE(name) DEFINE_STATIC_CALL_NULL(up_##name, name)

DEFINE_PRIVATE(x64_sys_call);
DEFINE_PRIVATE(__secure_computing);
DEFINE_PRIVATE(__audit_syscall_entry);
DEFINE_PRIVATE(__audit_syscall_exit);
DEFINE_PRIVATE(syscall_exit_to_user_mode_work);
DEFINE_PRIVATE(task_sched_runtime);
DEFINE_PRIVATE(task_work_add);
DEFINE_PRIVATE(task_work_cancel);
DEFINE_PRIVATE(pidfd_get_pid);
DEFINE_PRIVATE(task_work_run);
DEFINE_PRIVATE(task_call_func);
DEFINE_PRIVATE(wake_up_state);
DEFINE_PRIVATE(perf_event_overflow);
DEFINE_PRIVATE(set_memory_ro);
DEFINE_PRIVATE(set_memory_x);
DEFINE_PRIVATE(insn_decode);
DEFINE_PRIVATE(text_poke_copy);
DEFINE_PRIVATE(text_poke_set);
DEFINE_PRIVATE(text_poke_sync);
DEFINE_PRIVATE(vunmap_range);
DEFINE_STATIC_CALL_NULL(up_vmalloc_range, UP_VMALLOC_RANGE);
DEFINE_STATIC_CALL_NULL(up_lookup, kallsyms_lookup_name);

unsigned long up_private_lookup(const char *name)
{
	return static_call(up_lookup)(name);
}

unsigned long up_private_find(const char *name)
{
	unsigned long address = up_private_lookup(name);

	if (!address)
		pr_err("this kernel has no symbol %s\n", name);
	return address;
}

#define BIND(name) UP_BIND_AS(up_##name, name)

static bool __init bind_all(void)
{
	return BIND(x64_sys_call) &&
	       BIND(__secure_computing) &&
	       BIND(__audit_syscall_entry) &&
	       BIND(__audit_syscall_exit) &&
	       BIND(syscall_exit_to_user_mode_work) &&
	       BIND(task_sched_runtime) &&
	       BIND(task_work_add) &&
	       BIND(task_work_cancel) &&
	       BIND(pidfd_get_pid) &&
	       BIND(task_work_run) &&
	       BIND(task_call_func) &&
	       BIND(wake_up_state) &&
	       BIND(perf_event_overflow) &&
	       BIND(set_memory_ro) &&
	       BIND(set_memory_x) &&
	       BIND(insn_decode) &&
	       BIND(text_poke_copy) &&
	       BIND(text_poke_set) &&
	       BIND(text_poke_sync) &&
	       BIND(vunmap_range) &&
	       UP_BIND_AS(up_vmalloc_range, UP_VMALLOC_RANGE);
}

int __init up_private_init(void)
{
	/* Registering resolves the name; being disabled, the probe patches nothing. */
	struct kprobe probe = {
		.symbol_name = "kallsyms_lookup_name",
		.flags = KPROBE_FLAG_DISABLED,
	};
	unsigned long address;
	int err;

	err = register_kprobe(&probe);
	if (err) {
		pr_err("cannot find kallsyms_lookup_name through a kprobe: error %d\n", err);
		return err;
	}
	address = (unsigned long)probe.addr;
	unregister_kprobe(&probe);
	static_call_update(up_lookup, (typeof(&kallsyms_lookup_name))address);
	return bind_all() ? 0 : -ENOENT;
}
