// SPDX-License-Identifier: GPL-2.0
/* Finds seccomp's cache of verdicts. No header has its place, so the kernel's BTF is asked. */
#include <linux/bpf.h>
#include <linux/btf.h>

#include "filter.h"
#include "private.h"

unsigned long up_filter_cache __ro_after_init;

DEFINE_STATIC_CALL_NULL(up_kernel_btf, bpf_get_btf_vmlinux);
DEFINE_STATIC_CALL_NULL(up_type_by_id, btf_type_by_id);
DEFINE_STATIC_CALL_NULL(up_name_at, btf_name_by_offset);

/* In bytes. Negative if there is no such member. */
static long __init offset_of(const struct btf *btf, const char *structure, const char *name)
{
	s32 id = up_private(btf_find)(btf, structure, BTF_KIND_STRUCT);
	const struct btf_member *member;
	const struct btf_type *type;
	unsigned int i;

	if (id < 0)
		return id;
	type = static_call(up_type_by_id)(btf, id);
	for_each_member(i, type, member)
		if (!strcmp(static_call(up_name_at)(btf, member->name_off), name))
			return __btf_member_bit_offset(type, member) / BITS_PER_BYTE;
	return -ENOENT;
}

/* Without the cache, every call goes through seccomp. */
void __init up_filter_init(void)
{
	const struct btf *btf;
	long cache, bitmap;

	if (!IS_ENABLED(CONFIG_DEBUG_INFO_BTF) || !IS_ENABLED(CONFIG_BPF_SYSCALL) ||
	    !UP_BIND_AS(up_kernel_btf, bpf_get_btf_vmlinux) ||
	    !UP_BIND_AS(up_type_by_id, btf_type_by_id) || !UP_BIND_AS(up_name_at, btf_name_by_offset))
		return;
	btf = static_call(up_kernel_btf)();
	if (IS_ERR_OR_NULL(btf))
		return;
	cache = offset_of(btf, "seccomp_filter", "cache");
	bitmap = offset_of(btf, "action_cache", "allow_native");
	if (cache > 0 && bitmap >= 0)
		up_filter_cache = cache + bitmap;
}
