// SPDX-License-Identifier: GPL-2.0
/* Finds the kernel's unexported functions. */
#include <linux/kallsyms.h>
#include <linux/kprobes.h>
#include <linux/nospec.h>

#include "private.h"

#define PRIVATE(id, name) DEFINE_STATIC_CALL_NULL(up_##id, name)
#include "private.inc"
#undef PRIVATE

const sys_call_ptr_t *up_sys_call_table __ro_after_init;

DEFINE_STATIC_CALL(up_sys_call, up_sys_call_by_table);
DEFINE_STATIC_CALL_NULL(up_btf_find, btf_find_by_name_kind);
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

long up_sys_call_by_table(const struct pt_regs *regs, unsigned int nr)
{
	return up_sys_call_table[array_index_nospec(nr, NR_syscalls)](regs);
}

static bool __init bind_sys_call(void)
{
	unsigned long own = up_private_lookup("x64_sys_call");

	up_sys_call_table = (void *)up_private_lookup("sys_call_table");
	if (own)
		static_call_update(up_sys_call, (typeof(&up_sys_call_by_table))own);
	else if (!up_sys_call_table)
		pr_err("this kernel has no symbol x64_sys_call, nor sys_call_table\n");
	return own || up_sys_call_table;
}

static bool __init bind_all(void)
{
	bool found = bind_sys_call();

#define PRIVATE(id, name) (found = found && UP_BIND_AS(up_##id, name))
#include "private.inc"
#undef PRIVATE
	return found && (!IS_ENABLED(CONFIG_DEBUG_INFO_BTF) ||
			 UP_BIND_AS(up_btf_find, btf_find_by_name_kind));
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
