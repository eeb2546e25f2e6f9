// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * The sandbox's rules. They hold along every path through the code's direct
 * jumps, taken or not, and so also along a mispredicted one.
 *
 * Memory: an address is a masked register plus a displacement. That reaches
 * user space, the 2 GiB after it, or the top megabyte; the kernel maps nothing
 * in the last two. A string instruction runs upwards, since nothing listed sets
 * DF, and so faults before it leaves the same range.
 *
 * Time: at every instruction, the number run so far is at most the budget spent
 * plus the depth. A forward jump passes its depth on, and a backward jump may
 * not raise the depth at its target.
 */
#include "verify.h"
#include "decode.h"

#define OP_STORE	UP_KEY(UP_LEGACY, UP_MAP_1, UP_PP_NONE, 0x89)
#define OP_LOAD		UP_KEY(UP_LEGACY, UP_MAP_1, UP_PP_NONE, 0x8b)
#define OP_LEA		UP_KEY(UP_LEGACY, UP_MAP_1, UP_PP_NONE, 0x8d)
#define OP_LOAD_IMM	UP_KEY(UP_LEGACY, UP_MAP_1, UP_PP_NONE, 0xb8)
#define OP_STORE_IMM	UP_KEY(UP_LEGACY, UP_MAP_1, UP_PP_NONE, 0xc7)
#define OP_NOP		UP_KEY(UP_LEGACY, UP_MAP_0F, UP_PP_NONE, 0x1f)
#define OP_LOAD_BYTE	UP_KEY(UP_LEGACY, UP_MAP_0F, UP_PP_NONE, 0xb6)
#define OP_PEXT		UP_KEY(UP_VEX, UP_MAP_0F38, UP_PP_F3, 0xf5)

struct walk {
	const struct up_subject *subject;
	struct up_verdict *verdict;
	enum up_rule broken;
	struct up_cell now;
	struct up_insn insn;
	__u32 at, next;		/* where insn starts and ends */
};

static bool require(struct walk *w, bool holds, enum up_rule rule)
{
	if (!holds && !w->broken) {
		w->broken = rule;
		w->verdict->offset = w->at;
	}
	return holds;
}

static bool is_slot(const struct up_insn *insn, __u16 key, __s32 slot)
{
	return insn->key == key && insn->wide && insn->base == UP_RSP &&
	       insn->index == UP_NONE && insn->disp == slot;
}

static bool is_probe(const struct up_insn *insn)
{
	return insn->key == OP_LOAD_BYTE && insn->disp == UP_PROBE_DISPLACEMENT;
}

/* A whole register moves to or from a slot that the trace may change. */
static bool is_spill(const struct up_insn *insn)
{
	return insn->disp >= UP_SLOT_TARGET && insn->disp <= UP_SLOT_SP && !(insn->disp & 7) &&
	       (is_slot(insn, OP_LOAD, insn->disp) || is_slot(insn, OP_STORE, insn->disp));
}

static void merge(struct up_cell *into, const struct up_cell *from)
{
	if (!into->reached) {
		*into = *from;
	} else if (from->reached) {
		into->masked &= from->masked;
		into->high &= from->high;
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
	__u32 i;

	w->at = w->next;
	if (!require(w, up_insn_decode(&w->insn, s->code + w->at, s->size - w->at),
		     UP_RULE_ENCODING))
		return false;
	w->next = w->at + w->insn.size;

	if (joinable) {
		merge(&w->now, &s->cells[w->at]);
		/* Code that no path has reached yet is checked knowing nothing. */
		if (!w->now.reached)
			w->now = (struct up_cell){ .reached = true };
		/* "nopl keep(%rax)" forgets masks, so that a loop need not keep them. */
		if (w->insn.key == OP_NOP) {
			w->now.masked &= w->insn.disp;
			w->now.high = 0;
		}
		s->cells[w->at] = w->now;
	}
	for (i = w->at + joinable; i < w->next; i++)
		require(w, !s->cells[i].reached, UP_RULE_JUMP_INSIDE);

	require(w, ++w->now.depth <= UP_MAX_DEPTH, UP_RULE_DEPTH);
	require(w, !(w->insn.named & BIT(UP_RSP)), UP_RULE_STACK_POINTER);
	/* A fault resumes at the epilogue, so the epilogue may not fault. */
	if (w->next > s->epilogue)
		require(w, w->at >= s->epilogue && is_spill(&w->insn), UP_RULE_EPILOGUE);
	return !w->broken;
}

static void check_slot(struct walk *w)
{
	const struct up_insn *insn = &w->insn;

	if (insn->key == OP_STORE_IMM && !insn->wide && insn->disp == UP_SLOT_EXIT) {
		require(w, insn->imm >= 1 && insn->imm <= w->subject->points, UP_RULE_EXIT);
		return;
	}
	if (require(w, is_spill(insn) || is_slot(insn, OP_LOAD, UP_SLOT_FS) ||
		    is_slot(insn, OP_PEXT, UP_SLOT_LOW) || is_slot(insn, OP_PEXT, UP_SLOT_HIGH),
		    UP_RULE_SLOT) && insn->key != OP_STORE)
		w->verdict->slots |= BIT(insn->disp / 8);
}

static void check_memory(struct walk *w)
{
	const struct up_insn *insn = &w->insn;

	if (!(insn->flags & UP_MEM))
		return;
	if (insn->flags & UP_NO_ACCESS) {
		require(w, insn->base != UP_RSP && insn->base != UP_RIP, UP_RULE_OWN_ADDRESS);
		return;
	}
	require(w, insn->index == UP_NONE, UP_RULE_INDEX);
	if (insn->base == UP_RSP) {
		check_slot(w);
	} else if (is_probe(insn)) {
		require(w, w->now.high & BIT(insn->base), UP_RULE_PROBE);
		memcpy(w->subject->code + w->next - 4, &w->subject->probe, 4);
	} else {
		require(w, insn->base == UP_NONE || (w->now.masked & BIT(insn->base)),
			UP_RULE_UNMASKED);
		require(w, insn->disp >= UP_MIN_DISPLACEMENT, UP_RULE_DISPLACEMENT);
	}
}

static void check_string(struct walk *w)
{
	__u16 needed = (w->insn.flags & UP_AT_SI ? BIT(UP_RSI) : 0) |
		       (w->insn.flags & UP_AT_DI ? BIT(UP_RDI) : 0);

	require(w, !(needed & ~w->now.masked), UP_RULE_STRING);
}

static void check_jump(struct walk *w)
{
	__s64 target = w->next + w->insn.imm;
	struct up_cell *cell;

	if (!(w->insn.flags & UP_JUMP))
		return;
	if (!require(w, target >= 0 && target <= w->subject->epilogue, UP_RULE_JUMP_OUTSIDE))
		return;
	cell = &w->subject->cells[target];
	if (target >= w->next) {
		merge(cell, &w->now);
	} else if (require(w, cell->reached, UP_RULE_JUMP_INSIDE)) {
		require(w, !(cell->masked & ~w->now.masked) && !(cell->high & ~w->now.high),
			UP_RULE_LOOP_MASK);
		require(w, w->now.depth <= cell->depth, UP_RULE_LOOP_BUDGET);
	}
	w->now.reached = w->insn.flags & UP_BRANCH;
}

/* The registers that hold a value below 2^47 because of this instruction. */
static __u16 newly_masked(const struct up_insn *insn, __u16 masked)
{
	if (is_slot(insn, OP_PEXT, UP_SLOT_LOW) || is_slot(insn, OP_LOAD, UP_SLOT_FS))
		return insn->written;
	if ((insn->key & ~7) == OP_LOAD_IMM)
		return !insn->wide || !((__u64)insn->imm >> UP_ADDRESS_BITS) ? insn->written : 0;
	if (insn->key == OP_LOAD && (masked & BIT(insn->rm)))
		return insn->written;
	return 0;
}

static void apply(struct walk *w)
{
	const struct up_insn *insn = &w->insn;

	w->now.masked = (w->now.masked & ~insn->written) | newly_masked(insn, w->now.masked);
	w->now.high &= ~insn->written;
	if (is_slot(insn, OP_PEXT, UP_SLOT_HIGH))
		w->now.high |= insn->written;

	w->verdict->registers |= insn->named;
	w->verdict->fpu |= !!(insn->flags & UP_FPU);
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

	w->verdict->slots |= BIT(UP_SLOT_BUDGET / 8) | BIT(UP_SLOT_HIGH / 8);
	if (!advance_in_spend(w))
		return;
	amount = insn->disp;
	/* A masked count cannot wrap the budget round. */
	rep = insn->index == UP_RCX && (w->now.masked & BIT(UP_RCX));
	require(w, t >= UP_R8 && insn->key == OP_LEA && insn->wide && insn->reg == t &&
		insn->base == t && amount >= 0 && (rep || insn->index == UP_NONE), UP_RULE_SPEND);
	if (!advance_in_spend(w))
		return;
	require(w, is_slot(insn, OP_STORE, UP_SLOT_BUDGET) && insn->reg == t, UP_RULE_SPEND);
	if (!advance_in_spend(w))
		return;
	require(w, is_slot(insn, OP_PEXT, UP_SLOT_HIGH) && insn->named == BIT(t), UP_RULE_SPEND);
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

	*verdict = (struct up_verdict){ 0 };
	require(&w, subject->size && subject->size <= UP_MAX_CODE, UP_RULE_SIZE);
	require(&w, subject->epilogue <= subject->size &&
		subject->size - subject->epilogue <= 64, UP_RULE_EPILOGUE);

	while (!w.broken && w.next < subject->size && advance(&w, true)) {
		if (is_slot(&w.insn, OP_LOAD, UP_SLOT_BUDGET)) {
			check_spend(&w);
		} else {
			require(&w, !(w.insn.flags & UP_REP), UP_RULE_REP);
			check_memory(&w);
			check_string(&w);
			check_jump(&w);
		}
		apply(&w);
	}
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
		[UP_RULE_INDEX]		= "an access has an index register",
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
	};

	return texts[rule];
}
