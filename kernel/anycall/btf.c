// SPDX-License-Identifier: GPL-2.0
/*
 * Offers the kfuncs to the verifier. Their BTF ids are looked up here, because
 * the headers of 6.1 lack resolve_btfids, which would patch them in.
 */
#include <linux/bpf.h>
#include <linux/btf.h>
#include <linux/btf_ids.h>
#include <linux/module.h>
#include <linux/sort.h>

#include "../core/layout.h"
#include "../core/private.h"
#include "anycall.h"

DEFINE_STATIC_CALL_NULL(up_module_btf, btf_get_module_btf);
DEFINE_STATIC_CALL_NULL(up_btf_put, btf_put);

static const struct {
	const char *name;
	u32 flags;
} kfuncs[] = {
	{ "up_anycall_syscall4", KF_SLEEPABLE },
	{ "up_anycall_syscall6", KF_SLEEPABLE },
	{ "up_anycall_signal_pending", KF_SLEEPABLE },
	{ "up_anycall_arguments", KF_RET_NULL },
	{ "up_anycall_errno", KF_RET_NULL },
	{ "up_anycall_scratch" },
	{ "up_anycall_forget" },
	{ "up_anycall_copy_in", KF_SLEEPABLE },
	{ "up_anycall_copy_out", KF_SLEEPABLE },
	{ "up_anycall_string_in", KF_SLEEPABLE },
	{ "up_anycall_string_length", KF_SLEEPABLE },
	{ "up_anycall_map", KF_SLEEPABLE | KF_ACQUIRE | KF_RET_NULL },
	{ "up_anycall_writable", KF_TRUSTED_ARGS | KF_RET_NULL },
	{ "up_anycall_readable", KF_TRUSTED_ARGS | KF_RET_NULL },
	{ "up_anycall_unmap", KF_SLEEPABLE | KF_RELEASE },
	{ "up_anycall_length", KF_SLEEPABLE },
	{ "up_anycall_find_byte", KF_SLEEPABLE },
	{ "up_anycall_find_string", KF_SLEEPABLE },
	{ "up_anycall_span", KF_SLEEPABLE },
	{ "up_anycall_compare", KF_SLEEPABLE },
	{ "up_anycall_parse", KF_SLEEPABLE },
	{ "up_anycall_move", KF_SLEEPABLE },
	{ "up_anycall_move_user", KF_SLEEPABLE },
	{ "up_anycall_fill", KF_SLEEPABLE },
	{ "up_anycall_fill_user", KF_SLEEPABLE },
	{ "up_anycall_format", KF_SLEEPABLE },
	{ "up_anycall_format_user", KF_SLEEPABLE },
};

/* 6.1 keeps the pointer for as long as the module is loaded. */
static union {
	struct btf_id_set8 set;
	u8 room[sizeof(struct btf_id_set8) + ARRAY_SIZE(kfuncs) * 2 * sizeof(u32)];
} ids;

static const struct btf_kfunc_id_set kfunc_set = { .owner = THIS_MODULE, .set = &ids.set };

static const char *objection __ro_after_init;

static int __init compare_ids(const void *a, const void *b)
{
	return *(const s32 *)a - *(const s32 *)b;
}

/*
 * A module's BTF may have been built on a small base of its own. The kernel then numbers
 * it anew, with higher ids, and does the same to the ids that are registered.
 */
static u32 __init as_built(const u32 *new_ids, u32 id)
{
	u32 built = 1;

	while (built < id && new_ids[built] != id)
		built++;
	return built;
}

static bool __init look_up_ids(const struct btf *btf)
{
	long offset = up_offset_of("btf", "base_id_map");
	const u32 *new_ids = offset < 0 ? NULL : *(const u32 **)((void *)btf + offset);
	unsigned int i;

	for (i = 0; i < ARRAY_SIZE(kfuncs); i++) {
		s32 id = up_private(btf_find)(btf, kfuncs[i].name, BTF_KIND_FUNC);

		if (id < 0)
			return false;
		ids.set.pairs[i].id = new_ids ? as_built(new_ids, id) : id;
		ids.set.pairs[i].flags = kfuncs[i].flags;
	}
	ids.set.cnt = ARRAY_SIZE(kfuncs);
	ids.set.flags = UP_KFUNC_SET_FLAGS;
	sort(ids.set.pairs, ids.set.cnt, sizeof(ids.set.pairs[0]), compare_ids, NULL);
	return true;
}

static const char *__init offer_kfuncs(void)
{
	struct btf *btf;
	bool found;

	if (!IS_ENABLED(CONFIG_DEBUG_INFO_BTF_MODULES) || !IS_ENABLED(CONFIG_BPF_JIT))
		return "this kernel was built without DEBUG_INFO_BTF_MODULES or BPF_JIT";
	if (!UP_BIND_AS(up_module_btf, btf_get_module_btf) || !UP_BIND_AS(up_btf_put, btf_put))
		return "this kernel lacks a function that the kernel log names";

	/* Registering would succeed without BTF, and offer nothing. */
	btf = static_call(up_module_btf)(THIS_MODULE);
	if (IS_ERR_OR_NULL(btf))
		return "the module has no BTF for this kernel; install pahole and build it again";
	found = look_up_ids(btf);
	static_call(up_btf_put)(btf);
	if (!found)
		return "the module's BTF is incomplete, or for another kernel; build it again";
	if (register_btf_kfunc_id_set(BPF_PROG_TYPE_SYSCALL, &kfunc_set))
		return "the kernel refused the module's functions";
	return NULL;
}

/* A failure leaves the rest of the module working. */
void __init up_btf_init(void)
{
	objection = offer_kfuncs();
	if (objection)
		pr_notice("anycall is unavailable: %s\n", objection);
}

const char *up_btf_objection(void)
{
	return objection;
}
