/* SPDX-License-Identifier: GPL-2.0 OR MIT */
#ifndef UP_VERIFIER_BOUNDS_H
#define UP_VERIFIER_BOUNDS_H

#include "decode.h"

/*
 * A masked register stays masked when less than this is added to it. A run has
 * fewer than 2^16 instructions, so such steps add up to less than 2^32.
 */
#define UP_MAX_STEP		0x10000

/* Sets of registers, each within the one before. */
struct up_bounds {
	__u16 masked;		/* below 2^47, but for steps */
	__u16 small;		/* below 2^32 */
	__u16 high;		/* below UP_PROBE_HOLE */
};

/* Whether this is the 64-bit instruction with this key, on this slot. */
static inline bool up_insn_is_slot(const struct up_insn *insn, __u16 key, __s32 slot)
{
	return insn->base == UP_RSP && insn->key == key && insn->wide &&
	       insn->index == UP_NONE && insn->disp == slot;
}

/* Turns the bounds before an instruction into those after it. */
void up_bounds_apply(struct up_bounds *bounds, const struct up_insn *insn);

#endif
