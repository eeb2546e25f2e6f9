// SPDX-License-Identifier: GPL-2.0
/*
 * Checks a library's code for what would break the kernel or take privilege
 * elsewhere. The library is trusted: this catches mistakes, and is no sandbox.
 */
#include <linux/bitmap.h>
#include <linux/sched.h>

#include "../core/private.h"
#include "safecall.h"

enum kind { PLAIN, BRANCH, INDIRECT, PRIVILEGED, KERNEL_ENTRY, OTHER };

#define ONLY_IF(condition)	((condition) ? PLAIN : OTHER)

static enum kind kind_of_one_byte(u8 opcode, u8 reg)
{
	switch (opcode) {
	case 0x00 ... 0x3f:
		return ONLY_IF((opcode & 7) < 6);
	case 0x50 ... 0x5f: case 0x63: case 0x68 ... 0x6b: case 0x80 ... 0x81: case 0x83 ... 0x8b:
	case 0x8d: case 0x90 ... 0x99: case 0x9e ... 0x9f: case 0xa4 ... 0xc1: case 0xc3:
	case 0xc9: case 0xd0 ... 0xd3: case 0xf5 ... 0xf9: case 0xfc: case 0xfe:
		return PLAIN;
	case 0x8f: case 0xc6 ... 0xc7:
		return ONLY_IF(!reg);
	case 0xff:
		return reg >= 2 && reg <= 5 ? INDIRECT : PLAIN;
	case 0x70 ... 0x7f: case 0xe0 ... 0xe3: case 0xe8 ... 0xe9: case 0xeb:
		return BRANCH;
	case 0xca ... 0xcb: case 0xcf:
		return INDIRECT;
	case 0x6c ... 0x6f: case 0xe4 ... 0xe7: case 0xec ... 0xef: case 0xf4: case 0xfa ... 0xfb:
		return PRIVILEGED;
	case 0xcc ... 0xcd: case 0xf1:
		return KERNEL_ENTRY;
	default:
		return OTHER;
	}
}

static enum kind kind_of_two_bytes(const struct insn *insn, u8 reg, bool memory)
{
	switch (insn->opcode.bytes[1]) {
	case 0x0b: case 0x0d: case 0x18: case 0x1e ... 0x1f: case 0x31: case 0x40 ... 0x4f:
	case 0x90 ... 0x9f: case 0xa2 ... 0xa5: case 0xab ... 0xad: case 0xaf ... 0xb1: case 0xb3:
	case 0xb6 ... 0xb8: case 0xba ... 0xc1: case 0xc3: case 0xc8 ... 0xcf:
		return PLAIN;
	case 0x01:	/* invlpg and rdtscp */
		return reg == 7 && memory ? PRIVILEGED : ONLY_IF(insn->modrm.bytes[0] == 0xf9);
	case 0x38:	/* movbe and crc32 */
		return ONLY_IF((insn->opcode.bytes[2] & ~1) == 0xf0);
	case 0xae:	/* cache-line flushes, and fences */
		if (memory)
			return ONLY_IF(reg == 7 || (reg == 6 && insn->prefixes.bytes[0] == 0x66));
		return ONLY_IF(reg >= 5 && !insn->prefixes.nbytes);
	case 0xc7:	/* cmpxchg16b, and random numbers */
		return ONLY_IF(memory ? reg == 1 : reg >= 6);
	case 0x80 ... 0x8f:
		return BRANCH;
	case 0x09: case 0x20 ... 0x23: case 0x30: case 0x32 ... 0x33:
		return PRIVILEGED;
	case 0x05: case 0x34: case SAFE_OPCODE:
		return KERNEL_ENTRY;
	default:
		return OTHER;
	}
}

static enum kind kind_of(const struct insn *insn)
{
	u8 reg = X86_MODRM_REG(insn->modrm.value);

	if (insn->vex_prefix.nbytes || insn->rex_prefix.nbytes > 1 || insn->emulate_prefix_size)
		return OTHER;
	if (insn->opcode.nbytes == 1)
		return kind_of_one_byte(insn->opcode.bytes[0], reg);
	return kind_of_two_bytes(insn, reg, X86_MODRM_MOD(insn->modrm.value) != 3);
}

static bool has_prefix(const struct insn *insn, u8 prefix)
{
	return memchr(insn->prefixes.bytes, prefix, sizeof(insn->prefixes.bytes));
}

/* With @starts, also checks where a branch lands. */
static const char *objection(const struct up_safe_build *build, const struct insn *insn,
			     long next, const unsigned long *starts)
{
	long target = next + insn->immediate.value;

	if (has_prefix(insn, 0x64) || has_prefix(insn, 0x65))
		return "safe code cannot use thread-local storage";
	if (insn->modrm.nbytes && (insn->modrm.value & 0xc7) == 5 &&
	    (unsigned long)(next + insn->displacement.value) > build->image_size)
		return "it refers to data outside the library";

	switch (kind_of(insn)) {
	case PLAIN:
		return NULL;
	case BRANCH:
		/* Intel and AMD disagree on what that does to a branch. */
		if (has_prefix(insn, 0x66))
			return "a branch has an operand-size prefix";
		if (target == -(long)PAGE_SIZE)
			return NULL;
		if (target < 0 || target >= build->text_size)
			return "a branch leads out of the library";
		if (starts && !test_bit(target, starts))
			return "a branch leads into the middle of an instruction";
		return NULL;
	case INDIRECT:
		return "safe code cannot make an indirect jump or call";
	case PRIVILEGED:
		return build->ring ? "a privileged instruction needs ring 0" : NULL;
	case KERNEL_ENTRY:
		return "safe code makes calls through safe_syscall() and safe_call()";
	default:
		return "safe code uses only integer instructions, and no segments or flag loads";
	}
}

static int sweep(const struct up_safe_build *build, struct up_safe_load *load,
		 unsigned long *starts, bool starts_known)
{
	const u8 *text = build->pages + PAGE_SIZE;
	const char *reason;
	struct insn insn;
	u32 at;

	for (at = 0; at < build->text_size; at += insn.length) {
		if (up_private(insn_decode)(&insn, text + at, build->text_size - at,
					    INSN_MODE_64))
			reason = "its code holds something that is no instruction";
		else
			reason = objection(build, &insn, at + insn.length,
					   starts_known ? starts : NULL);
		if (reason) {
			load->refused_at = at;
			return up_safe_refuse(load, "%s", reason);
		}
		__set_bit(at, starts);
		cond_resched();
	}
	return 0;
}

static int check_entries(const struct up_safe_build *build, struct up_safe_load *load,
			 const unsigned long *starts)
{
	static const u8 endbr[] = { 0xf3, 0x0f, 0x1e, 0xfa };
	u32 i;

	for (i = 0; i < build->entry_count; i++) {
		u32 at = build->entries[i].function;

		if (at >= build->text_size || !test_bit(at, starts))
			return up_safe_refuse(load, "an entry's function is at no instruction");
		/* The kernel reaches it by an indirect call. */
		if (at + sizeof(endbr) > build->text_size ||
		    memcmp(build->pages + PAGE_SIZE + at, endbr, sizeof(endbr)))
			return up_safe_refuse(load, "an entry's function lacks its endbr64");
	}
	return 0;
}

int up_safe_check(const struct up_safe_build *build, struct up_safe_load *load)
{
	size_t words = BITS_TO_LONGS(build->text_size);
	unsigned long *starts = kvcalloc(words, sizeof(*starts), GFP_KERNEL);
	int err;

	if (!starts)
		return -ENOMEM;
	err = sweep(build, load, starts, false) ?: sweep(build, load, starts, true) ?:
	      check_entries(build, load, starts);
	kvfree(starts);
	return err;
}
