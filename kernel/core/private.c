// SPDX-License-Identifier: GPL-2.0
/* Finds the kernel's unexported functions. */
#include <linux/kallsyms.h>
#include <linux/kprobes.h>

#include "private.h"

#define UP_DEFINE_PRIVATE(id, name, type) DEFINE_STATIC_CALL_NULL(up_##id, *(type *)NULL);
UP_PRIVATE_FUNCTIONS(UP_DEFINE_PRIVATE)

DEFINE_STATIC_CALL_NULL(up_lookup, kallsyms_lookup_name);

unsigned long up_private_find(const char *name)
{
	unsigned long address = static_call(up_lookup)(name);

	if (!address)
		pr_err("this kernel has no symbol %s\n", name);
	return address;
}

#define UP_BIND_PRIVATE(id, name, type)				\
	address = up_private_find(name);			\
	found &= !!address;					\
	static_call_update(up_##id, (type *)address);

int __init up_private_init(void)
{
	/* Registering resolves the name; being disabled, the probe patches nothing. */
	struct kprobe probe = {
		.symbol_name = "kallsyms_lookup_name",
		.flags = KPROBE_FLAG_DISABLED,
	};
	unsigned long address;
	bool found = true;
	int err;

	err = register_kprobe(&probe);
	if (err) {
		pr_err("cannot find kallsyms_lookup_name through a kprobe: error %d\n", err);
		return err;
	}
	address = (unsigned long)probe.addr;
	unregister_kprobe(&probe);
	static_call_update(up_lookup, (typeof(&kallsyms_lookup_name))address);

	UP_PRIVATE_FUNCTIONS(UP_BIND_PRIVATE)
	return found ? 0 : -ENOENT;
}
