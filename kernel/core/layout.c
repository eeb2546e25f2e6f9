// SPDX-License-Identifier: GPL-2.0
/* Asks the kernel's BTF about the structures that no header has. */
#include <linux/bpf.h>
#include <linux/btf.h>

#include "layout.h"
#include "private.h"

DEFINE_STATIC_CALL_NULL(up_kernel_btf, bpf_get_btf_vmlinux);
DEFINE_STATIC_CALL_NULL(up_type_by_id, btf_type_by_id);
DEFINE_STATIC_CALL_NULL(up_name_at, btf_name_by_offset);

static const struct btf *__init kernel_btf(void)
{
	if (!IS_ENABLED(CONFIG_DEBUG_INFO_BTF) || !IS_ENABLED(CONFIG_BPF_SYSCALL) ||
	    !UP_BIND_AS(up_kernel_btf, bpf_get_btf_vmlinux) ||
	    !UP_BIND_AS(up_type_by_id, btf_type_by_id) || !UP_BIND_AS(up_name_at, btf_name_by_offset))
		return NULL;
	return static_call(up_kernel_btf)();
}

/* In bytes. Negative if there is no such member, or no BTF. */
long __init up_offset_of(const char *structure, const char *name)
{
	const struct btf *btf = kernel_btf();
	const struct btf_member *member;
	const struct btf_type *type;
	unsigned int i;
	s32 id;

	if (IS_ERR_OR_NULL(btf))
		return -ENOENT;
	id = up_private(btf_find)(btf, structure, BTF_KIND_STRUCT);
	if (id < 0)
		return id;
	type = static_call(up_type_by_id)(btf, id);
	for_each_member(i, type, member)
		if (!strcmp(static_call(up_name_at)(btf, member->name_off), name))
			return __btf_member_bit_offset(type, member) / BITS_PER_BYTE;
	return -ENOENT;
}
