// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * What an instruction shows about the size of its result. The allow list may
 * overstate what an instruction writes, so each case here names its destination.
 */
#include "bounds.h"

/* No set has UP_NONE or UP_RIP in it. */
static __u16 only(__u8 reg)
{
	return BIT(reg) & 0xffff;
}

/* Writing the low half of a register clears its high half. */
static __u16 newly_small(const struct up_insn *insn, __u16 small)
{
	bool narrow = !insn->wide;

	switch (insn->key) {
	case UP_OP_LOAD_BYTE:
	case UP_OP_LOAD_WORD:
		return only(insn->reg);
	case UP_OP_LOAD:
		return narrow || (small & only(insn->rm)) ? only(insn->reg) : 0;
	case UP_OP_LEA:
		return narrow ? only(insn->reg) : 0;
	case UP_OP_STORE:
		return narrow || (small & only(insn->reg)) ? only(insn->rm) : 0;
	case UP_OP_ADD:
	case UP_OP_AND:
	case UP_OP_XOR:
		return narrow ? only(insn->rm) : 0;
	case UP_OP_ALU_IMM:
	case UP_OP_ALU_IMM8:
		if ((insn->reg & 7) == UP_ALU_AND && insn->imm >= 0)
			return only(insn->rm);
		return narrow && (insn->reg & 7) != UP_ALU_CMP ? only(insn->rm) : 0;
	default:
		return (insn->key & ~7) == UP_OP_LOAD_IMM && narrow ? only(insn->rm) : 0;
	}
}

static bool is_step(__s64 distance)
{
	return distance >= 0 && distance < UP_MAX_STEP;
}

static __u16 newly_masked(const struct up_insn *insn, __u16 masked)
{
	if (up_insn_is_slot(insn, UP_OP_PEXT, UP_SLOT_LOW) ||
	    up_insn_is_slot(insn, UP_OP_AND_FROM, UP_SLOT_LOW) ||
	    up_insn_is_slot(insn, UP_OP_LOAD, UP_SLOT_LOW) ||
	    up_insn_is_slot(insn, UP_OP_LOAD, UP_SLOT_FS))
		return only(insn->reg);

	switch (insn->key) {
	case UP_OP_LOAD:
	case UP_OP_AND_FROM:
		return masked & only(insn->rm) ? only(insn->reg) : 0;
	case UP_OP_LEA:
		if (insn->index != UP_NONE || !is_step(insn->disp))
			return 0;
		return masked & only(insn->base) ? only(insn->reg) : 0;
	case UP_OP_ALU_IMM:
	case UP_OP_ALU_IMM8:
		if ((insn->reg & 7) != UP_ALU_ADD || !is_step(insn->imm))
			return 0;
		return masked & only(insn->rm);
	default:
		if ((insn->key & ~7) != UP_OP_LOAD_IMM)
			return 0;
		return (__u64)insn->imm >> UP_ADDRESS_BITS ? 0 : only(insn->rm);
	}
}

static __u16 newly_high(const struct up_insn *insn)
{
	if (insn->key == UP_OP_LOAD_BYTE || up_insn_is_slot(insn, UP_OP_PEXT, UP_SLOT_HIGH))
		return only(insn->reg);
	return 0;
}

void up_bounds_apply(struct up_bounds *bounds, const struct up_insn *insn)
{
	__u16 high = newly_high(insn);
	__u16 small = high | newly_small(insn, bounds->small);
	__u16 masked = small | newly_masked(insn, bounds->masked);
	__u16 kept = ~insn->written;

	/* "nopl keep(%rax)" forgets, so that a loop need not keep what it has no use for. */
	if (insn->key == UP_OP_NOP) {
		bounds->masked &= insn->disp;
		bounds->small = 0;
		bounds->high = 0;
	}
	bounds->masked = (bounds->masked & kept) | masked;
	bounds->small = (bounds->small & kept) | small;
	bounds->high = (bounds->high & kept) | high;
}
