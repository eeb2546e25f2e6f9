// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * The sandbox's rules. They hold along every path through the code's direct
 * jumps, taken or not, and so also along a mispredicted one.
 *
 * Memory: an address is a masked register, plus a scaled small one, plus a
 * displacement, and for a bit test plus at most 16 KiB. The %fs base counts as
 * masked. That reaches user space, the 64 GiB after it, or the top megabyte; the
 * kernel maps nothing in the last two. A string instruction runs upwards, since
 * nothing listed sets DF, and its count is paid for.
 *
 * Time: at every instruction, the number run so far is at most the budget spent
 * plus the depth. A forward jump passes its depth on, and a backward jump may
 * not raise the depth at its target.
 *
 * Faults: one can land anywhere from the lowest landing to the epilogue, so that
 * code knows nothing of any register, and jumps only to the epilogue.
 */
#include "verify.h"

struct walk {
	const struct up_subject *subject;
	struct up_verdict *verdict;
	enum up_rule broken;
	struct up_cell now;
	struct up_insn insn;
	__u32 at, next;		/* where insn starts and ends */
	bool in_landings;
};

static bool require(struct walk *w, bool holds, enum up_rule rule)
{
	if (!holds && !w->broken) {
		w->broken = rule;
		w->verdict->offset = w->at;
	}
	return holds;
}

static bool is_probe(const struct up_insn *insn)
{
	return insn->key == UP_OP_LOAD_BYTE && insn->index == UP_NONE &&
	       insn->disp == UP_PROBE_DISPLACEMENT;
}

/* A whole register moves to or from a slot that the trace may change. */
static bool is_spill(const struct up_insn *insn)
{
	return insn->disp >= UP_SLOT_TARGET && insn->disp <= UP_SLOT_SP && !(insn->disp & 7) &&
	       (up_insn_is_slot(insn, UP_OP_LOAD, insn->disp) ||
		up_insn_is_slot(insn, UP_OP_STORE, insn->disp));
}

static bool reads_constant(const struct up_insn *insn)
{
	return up_insn_is_slot(insn, UP_OP_LOAD, UP_SLOT_FS) ||
	       up_insn_is_slot(insn, UP_OP_LOAD, UP_SLOT_FLAGS) ||
	       up_insn_is_slot(insn, UP_OP_LOAD, UP_SLOT_LOW) ||
	       up_insn_is_slot(insn, UP_OP_PEXT, UP_SLOT_HIGH) ||
	       up_insn_is_slot(insn, UP_OP_PEXT, UP_SLOT_LOW) ||
	       up_insn_is_slot(insn, UP_OP_AND_FROM, UP_SLOT_LOW) ||
	       up_insn_is_slot(insn, UP_OP_CMP_WITH, UP_SLOT_LOW);
}

static void merge(struct up_cell *into, const struct up_cell *from)
{
	if (!into->reached) {
		*into = *from;
	} else if (from->reached) {
		into->bounds.masked &= from->bounds.masked;
		into->bounds.small &= from->bounds.small;
		into->bounds.high &= from->bounds.high;
		if (into->depth < from->depth)
			into->depth = from->depth;
	}
}

/*
 * Moves to the next instruction. Within a spend, control may not join, so the
 * instruction's first byte is as closed to jumps as its others.
 */
static bool advance(struct walk *w, bool joinable)
{
	const struct up_subject *s = w->subject;
	struct up_cell *cell = s->cells + w->next, *end;

	w->at = w->next;
	if (!require(w, up_insn_decode(&w->insn, s->code + w->at, s->size - w->at),
		     UP_RULE_ENCODING))
		return false;
	w->next = w->at + w->insn.size;
	w->in_landings = w->at >= w->verdict->landings && w->at < s->epilogue;
	end = cell + w->insn.size;

	if (joinable) {
		merge(&w->now, cell);
		/* Code that no path has reached yet is checked knowing nothing. */
		if (!w->now.reached)
			w->now = (struct up_cell){ .reached = true };
		if (w->in_landings)
			w->now.bounds = (struct up_bounds){ 0 };
		/* What a nop forgets, a jump back to it need not bring. */
		if (w->insn.key == UP_OP_NOP)
			up_bounds_apply(&w->now.bounds, &w->insn);
		*cell++ = w->now;
	}
	while (cell < end && !cell->reached)
		cell++;
	require(w, cell == end, UP_RULE_JUMP_INSIDE);

	require(w, ++w->now.depth <= UP_MAX_DEPTH, UP_RULE_DEPTH);
	require(w, !w->in_landings || w->now.depth <= UP_MAX_LANDING, UP_RULE_LANDING);
	require(w, !(w->insn.named & BIT(UP_RSP)), UP_RULE_STACK_POINTER);
	/* A fault resumes at the epilogue, so the epilogue may not fault. */
	if (w->next > s->epilogue)
		require(w, w->at >= s->epilogue && is_spill(&w->insn), UP_RULE_EPILOGUE);
	return !w->broken;
}

static void check_slot(struct walk *w)
{
	const struct up_insn *insn = &w->insn;

	if (insn->key == UP_OP_STORE_IMM && !insn->wide && insn->index == UP_NONE &&
	    insn->disp == UP_SLOT_EXIT) {
		require(w, insn->imm >= 1 && insn->imm <= w->subject->point_count, UP_RULE_EXIT);
		return;
	}
	if (require(w, is_spill(insn) || reads_constant(insn), UP_RULE_SLOT) &&
	    insn->key != UP_OP_STORE)
		w->verdict->slots |= BIT(insn->disp / 8);
}

static void check_memory(struct walk *w)
{
	const struct up_bounds *bounds = &w->now.bounds;
	const struct up_insn *insn = &w->insn;
	bool indexed = insn->index != UP_NONE;

	if (!(insn->flags & UP_MEM))
		return;
	if (insn->flags & UP_NO_ACCESS) {
		require(w, insn->base != UP_RSP && insn->base != UP_RIP, UP_RULE_OWN_ADDRESS);
	} else if (insn->base == UP_RSP) {
		check_slot(w);
	} else if (is_probe(insn)) {
		require(w, bounds->high & BIT(insn->base), UP_RULE_PROBE);
		memcpy(w->subject->code + w->next - 4, &w->subject->probe, 4);
	} else {
		require(w, insn->base == UP_NONE || (bounds->masked & BIT(insn->base)),
			UP_RULE_UNMASKED);
		require(w, !indexed || (bounds->small & BIT(insn->index)), UP_RULE_INDEX);
		require(w, insn->disp >= UP_MIN_DISPLACEMENT, UP_RULE_DISPLACEMENT);
		require(w, !(insn->flags & UP_BIT_OFFSET) || (bounds->high & BIT(insn->reg)),
			UP_RULE_INDEX);
	}
}

static void check_string(struct walk *w)
{
	__u16 needed = (w->insn.flags & UP_AT_SI ? BIT(UP_RSI) : 0) |
		       (w->insn.flags & UP_AT_DI ? BIT(UP_RDI) : 0);

	require(w, !(needed & ~w->now.bounds.masked), UP_RULE_STRING);
}

static bool implies(const struct up_bounds *known, const struct up_bounds *needed)
{
	return !(needed->masked & ~known->masked) && !(needed->small & ~known->small) &&
	       !(needed->high & ~known->high);
}

static void check_jump(struct walk *w)
{
	__s64 target = w->next + w->insn.imm;
	struct up_cell *cell;

	if (!(w->insn.flags & UP_JUMP))
		return;
	if (!require(w, target >= 0 && target <= w->subject->epilogue, UP_RULE_JUMP_OUTSIDE))
		return;
	require(w, !w->in_landings || target == w->subject->epilogue, UP_RULE_LANDING);
	cell = &w->subject->cells[target];
	if (target >= w->next) {
		merge(cell, &w->now);
	} else if (require(w, cell->reached, UP_RULE_JUMP_INSIDE)) {
		require(w, implies(&w->now.bounds, &cell->bounds), UP_RULE_LOOP_MASK);
		require(w, w->now.depth <= cell->depth, UP_RULE_LOOP_BUDGET);
	}
	w->now.reached = w->insn.flags & UP_BRANCH;
}

static void apply(struct walk *w)
{
	const struct up_insn *insn = &w->insn;

	if (insn->written)
		up_bounds_apply(&w->now.bounds, insn);
	w->verdict->registers |= insn->named;
	w->verdict->fpu |= !!(insn->flags & UP_FPU);
	w->verdict->fs |= insn->in_fs;
	w->verdict->x87 |= !!(insn->flags & UP_X87);
}

static bool advance_in_spend(struct walk *w)
{
	apply(w);
	return advance(w, false);
}

/*
 *	mov	BUDGET(%rsp), %t
 *	lea	n(%t), %t		or: lea (%t,%rcx), %t
 *	mov	%t, BUDGET(%rsp)
 *	pext	HIGH(%rsp), %t, %t
 *	movzbl	PROBE(%t), %t		faults once the budget is gone
 *					and after the second form: rep ...
 */
static void check_spend(struct walk *w)
{
	const struct up_insn *insn = &w->insn;
	__u8 t = insn->reg;
	__s32 amount;
	bool rep;

	/* It would lower the depth, and its fault would land again. */
	require(w, !w->in_landings, UP_RULE_LANDING);
	w->verdict->slots |= BIT(UP_SLOT_BUDGET / 8) | BIT(UP_SLOT_HIGH / 8);
	if (!advance_in_spend(w))
		return;
	amount = insn->disp;
	/* A masked count cannot wrap the budget round. */
	rep = insn->index == UP_RCX && (w->now.bounds.masked & BIT(UP_RCX));
	require(w, t >= UP_R8 && insn->key == UP_OP_LEA && insn->wide && insn->reg == t &&
		insn->base == t && amount >= 0 && (rep || insn->index == UP_NONE), UP_RULE_SPEND);
	if (!advance_in_spend(w))
		return;
	require(w, up_insn_is_slot(insn, UP_OP_STORE, UP_SLOT_BUDGET) && insn->reg == t,
		UP_RULE_SPEND);
	if (!advance_in_spend(w))
		return;
	require(w, up_insn_is_slot(insn, UP_OP_PEXT, UP_SLOT_HIGH) && insn->named == BIT(t),
		UP_RULE_SPEND);
	if (!advance_in_spend(w))
		return;
	require(w, is_probe(insn) && insn->base == t && insn->reg == t, UP_RULE_SPEND);
	check_memory(w);
	w->now.depth = w->now.depth > amount ? w->now.depth - amount : 0;

	if (rep && advance_in_spend(w)) {
		require(w, insn->flags & UP_REP, UP_RULE_SPEND);
		check_string(w);
	}
}

enum up_rule up_verify(const struct up_subject *subject, struct up_verdict *verdict)
{
	struct walk w = { .subject = subject, .verdict = verdict, .now.reached = true };
	const struct up_point *point, *end = subject->points + subject->point_count;

	*verdict = (struct up_verdict){ .landings = subject->epilogue };
	require(&w, subject->size && subject->size <= UP_MAX_CODE, UP_RULE_SIZE);
	require(&w, subject->epilogue <= subject->size &&
		subject->size - subject->epilogue <= 64, UP_RULE_EPILOGUE);
	for (point = subject->points; point < end; point++)
		if (require(&w, point->landing <= subject->epilogue, UP_RULE_LANDING) &&
		    subject->epilogue - point->landing < verdict->landings)
			verdict->landings = subject->epilogue - point->landing;

	while (!w.broken && w.next < subject->size && advance(&w, true)) {
		if (up_insn_is_slot(&w.insn, UP_OP_LOAD, UP_SLOT_BUDGET)) {
			check_spend(&w);
		} else {
			require(&w, !(w.insn.flags & UP_REP), UP_RULE_REP);
			check_memory(&w);
			check_string(&w);
			check_jump(&w);
		}
		apply(&w);
	}
	for (point = subject->points; point < end && !w.broken; point++)
		require(&w, !point->landing ||
			subject->cells[subject->epilogue - point->landing].reached, UP_RULE_LANDING);
	return w.broken;
}

const char *up_rule_text(enum up_rule rule)
{
	static const char *const texts[] = {
		[UP_RULE_NONE]		= "the code is accepted",
		[UP_RULE_SIZE]		= "the code is empty or too large",
		[UP_RULE_ENCODING]	= "an instruction is cut short or not on the allow list",
		[UP_RULE_STACK_POINTER]	= "an instruction names the kernel's stack pointer",
		[UP_RULE_OWN_ADDRESS]	= "an instruction computes a kernel address",
		[UP_RULE_INDEX]		= "an access has an index or a bit offset that may be too large",
		[UP_RULE_UNMASKED]	= "an access has an unmasked base",
		[UP_RULE_DISPLACEMENT]	= "a displacement reaches too far below its base",
		[UP_RULE_PROBE]		= "a probe's register may lie beyond the hole",
		[UP_RULE_SLOT]		= "an access to the kernel's stack is not to a slot",
		[UP_RULE_EXIT]		= "an exit names no point",
		[UP_RULE_STRING]	= "a string instruction has an unmasked address",
		[UP_RULE_SPEND]		= "a budget sequence is malformed",
		[UP_RULE_REP]		= "a rep prefix spends no budget",
		[UP_RULE_JUMP_OUTSIDE]	= "a jump leaves the code",
		[UP_RULE_JUMP_INSIDE]	= "a jump lands in an instruction or a budget sequence",
		[UP_RULE_LOOP_MASK]	= "a backward jump loses a mask that its target relies on",
		[UP_RULE_LOOP_BUDGET]	= "a cycle spends too little budget",
		[UP_RULE_DEPTH]		= "a path is too long",
		[UP_RULE_EPILOGUE]	= "the epilogue is misplaced or does more than move slots",
		[UP_RULE_LANDING]	= "a landing is misplaced, too long, or jumps astray",
	};

	return texts[rule];
}
