// SPDX-License-Identifier: GPL-2.0
/*
 * What a verified program must also keep to. It runs outside RCU and may change
 * CPUs, so it gets only what needs neither. The same list keeps it from lending its
 * caller an administrator's view of the kernel, as bpf_probe_read_kernel() would.
 */
#include <linux/bpf.h>
#include <linux/filter.h>
#include <linux/kallsyms.h>
#include <linux/module.h>

#include "../core/compat.h"
#include "anycall.h"

static const char *const helpers[] = {
	"array_map_lookup_elem",
	"bpf_ktime_get_boot_ns",
	"bpf_ktime_get_ns",
	"bpf_loop",
	"bpf_strncmp",
	"bpf_strtol",
	"bpf_strtoul",
};

static __printf(2, 3) bool refuse(char *reason, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(reason, UP_ANYCALL_REASON_SIZE, format, arguments);
	va_end(arguments);
	return false;
}

/* The verifier has by now replaced the number of each helper and kfunc with its address. */
static bool admit_calls(const struct bpf_prog *bpf, bool *calls_module, char *reason)
{
	char name[KSYM_SYMBOL_LEN];
	u32 i;

	for (i = 0; i < bpf->len; i++) {
		const struct bpf_insn *insn = &bpf->insnsi[i];
		unsigned long target = (unsigned long)__bpf_call_base + insn->imm;

		if (insn->code != (BPF_JMP | BPF_CALL) || insn->src_reg == BPF_PSEUDO_CALL)
			continue;
		if (within_module_core(target, THIS_MODULE)) {
			*calls_module = true;
			continue;
		}
		sprint_symbol_no_offset(name, target);
		if (match_string(helpers, ARRAY_SIZE(helpers), name) < 0)
			return refuse(reason, "it calls %s, which is not among the permitted helpers",
				      name);
	}
	return true;
}

/*
 * A helper or kfunc that the verifier has inlined leaves no call. It shows in the address of
 * a CPU's variable, or in loads that the verifier has made into ones that may fault.
 */
static bool admit_accesses(struct up_program *program, char *reason)
{
	const struct bpf_prog *bpf = program->bpf;
	u32 i;

	for (i = 0; i < bpf->len; i++) {
		const struct bpf_insn *insn = &bpf->insnsi[i];
		u8 class = BPF_CLASS(insn->code), mode = BPF_MODE(insn->code);

		if (insn->code == (BPF_ALU64 | BPF_MOV | BPF_X) && insn->off == UP_BPF_ADDR_PERCPU)
			return refuse(reason, "it calls an inlined helper, %s",
				      "which is not among the permitted helpers");
		if (class == BPF_STX && mode == BPF_ATOMIC)
			program->has_atomics = true;
		else if ((class == BPF_LDX || class == BPF_STX || class == BPF_ST) &&
			 mode != BPF_MEM && !up_bpf_is_plain_mode(class, mode))
			return refuse(reason, "it reads the kernel's memory through a typed pointer");
	}
	return true;
}

static bool admit_maps(struct up_program *program, bool published, char *reason)
{
	struct bpf_prog_aux *aux = program->bpf->aux;
	u32 i;

	lockdep_assert_held(&aux->used_maps_mutex);
	for (i = 0; i < aux->used_map_cnt; i++) {
		const struct bpf_map *map = aux->used_maps[i];

		if (map->map_type != BPF_MAP_TYPE_ARRAY || up_map_has_special_fields(map))
			return refuse(reason, "its map %s is not an array of plain data", map->name);
		if (map->map_flags & BPF_F_RDONLY_PROG)
			continue;
		program->has_globals = true;
		if (published && !(program->flags & UP_ANYCALL_SHARED_STATE))
			return refuse(reason,
				      "all its users would share the writable globals in %s; %s",
				      map->name, "move them to the arguments, or allow shared state");
	}
	return true;
}

bool up_admit(struct up_program *program, bool published, char *reason)
{
	const struct bpf_prog *bpf = program->bpf;
	bool admitted;

	if (!bpf->jited)
		return refuse(reason, "it was not compiled; set net.core.bpf_jit_enable to 1");
	if (bpf->aux->used_btf_cnt)
		return refuse(reason, "it refers to a variable of the kernel");
	mutex_lock(&bpf->aux->used_maps_mutex);
	admitted = admit_maps(program, published, reason);
	mutex_unlock(&bpf->aux->used_maps_mutex);
	return admitted && admit_calls(bpf, &program->holds_module, reason) &&
	       admit_accesses(program, reason);
}
