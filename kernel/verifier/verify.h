/* SPDX-License-Identifier: GPL-2.0 OR MIT */
#ifndef UP_VERIFIER_VERIFY_H
#define UP_VERIFIER_VERIFY_H

#include "bounds.h"

/* One value for each rule; up_rule_text() says what it demands. */
enum up_rule {
	UP_RULE_NONE,
	UP_RULE_SIZE,
	UP_RULE_ENCODING,
	UP_RULE_STACK_POINTER,
	UP_RULE_OWN_ADDRESS,
	UP_RULE_INDEX,
	UP_RULE_UNMASKED,
	UP_RULE_DISPLACEMENT,
	UP_RULE_PROBE,
	UP_RULE_SLOT,
	UP_RULE_EXIT,
	UP_RULE_STRING,
	UP_RULE_SPEND,
	UP_RULE_REP,
	UP_RULE_JUMP_OUTSIDE,
	UP_RULE_JUMP_INSIDE,
	UP_RULE_LOOP_MASK,
	UP_RULE_LOOP_BUDGET,
	UP_RULE_DEPTH,
	UP_RULE_EPILOGUE,
	UP_RULE_LANDING,
};

/* What holds at one byte of the code, whichever way control reaches it. */
struct up_cell {
	struct up_bounds bounds;
	__u16 depth;		/* instructions run that no budget has paid for */
	bool reached;
};

struct up_subject {
	__u8 *code;		/* a private copy: probes are linked in place */
	struct up_cell *cells;	/* size + 1 of them, zeroed */
	const struct up_point *points;
	__u32 size;
	__u32 epilogue;
	__u32 point_count;
	__s32 probe;		/* the probe's address */
};

struct up_verdict {
	__u32 offset;		/* of the instruction that broke a rule */
	__u32 landings;		/* a fault from this offset on must resume at the epilogue */
	__u16 registers;	/* general registers that the code can see or change */
	__u16 slots;		/* bit n: it reads the slot at 8 * n */
	bool fpu;
	bool x87;
	bool fs;		/* it accesses memory through the CPU's %fs base */
};

/* One pass over the code. Returns the first rule broken, or UP_RULE_NONE. */
enum up_rule up_verify(const struct up_subject *subject, struct up_verdict *verdict);
const char *up_rule_text(enum up_rule rule);

#endif
