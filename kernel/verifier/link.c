// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * The code that enters and leaves one trace. It moves only the registers, and
 * fills only the slots, that the verifier saw the trace use: the others keep
 * kernel values, which the trace has no instruction to look at.
 */
#include "link.h"

#define CALLEE_SAVED	(BIT(UP_RBX) | BIT(UP_RBP) | 0xf << UP_R12)
#define INT3		0xcc
#define AT(field)	offsetof(struct up_regs, field)

enum { STORE = 0x89, LOAD = 0x8b, PUSH = 0x50, POP = 0x58 };

static const __u8 homes[UP_REGISTERS] = {
	AT(ax), AT(cx), AT(dx), AT(bx), AT(sp), AT(bp), AT(si), AT(di),
	AT(r8), AT(r9), AT(r10), AT(r11), AT(r12), AT(r13), AT(r14), AT(r15),
};

/* The first values of the slots from UP_SLOT_BUDGET on. They open the image. */
static const __u64 constants[] = {
	(1ULL << UP_ADDRESS_BITS) - UP_BUDGET,
	(1ULL << UP_ADDRESS_BITS) - 1,
	~0ULL << UP_ADDRESS_BITS,
};

/* Where each register comes from and goes to. */
struct plan {
	__u16 moved;		/* its home in struct up_regs */
	__u16 zeroed;		/* nowhere */
	__u16 stack;		/* the user's stack pointer */
	__u16 saved;		/* for our caller */
};

/* Whatever the trace declares, each register that it names gets a value that is not ours. */
static struct plan plan_registers(const __u8 *code, __u32 size, __u16 named)
{
	static const __u32 opcode = UP_BORROW_OPCODE;
	__u16 borrowed = 0, stack = 0;

	if (size >= UP_BORROW_SIZE && !memcmp(code, &opcode, 4)) {
		stack = (code[4] & code[5]) << UP_R8;
		stack &= -stack;
		named |= stack;
		borrowed = code[4] << UP_R8 & named;
	}
	return (struct plan){ named & ~borrowed, borrowed & ~stack, stack, named & CALLEE_SAVED };
}

static void put(__u8 **at, const void *bytes, size_t size)
{
	memcpy(*at, bytes, size);
	*at += size;
}

#define PUT(at, ...) put(at, (const __u8[]){ __VA_ARGS__ }, sizeof((__u8[]){ __VA_ARGS__ }))

static void put32(__u8 **at, __u32 value)
{
	put(at, &value, 4);
}

static void put_stack_op(__u8 **at, __u8 op, unsigned int reg)
{
	if (reg >= UP_R8)
		PUT(at, 0x41);
	PUT(at, op | (reg & 7));
}

/* ModRM and displacement for offset(%rdi). */
static void put_home(__u8 **at, unsigned int reg, __u8 offset)
{
	if (offset < 0x80) {
		PUT(at, 0x47 | (reg & 7) << 3, offset);
	} else {
		PUT(at, 0x87 | (reg & 7) << 3);
		put32(at, offset);
	}
}

static void put_move(__u8 **at, __u8 op, unsigned int reg, __u8 home)
{
	PUT(at, reg >= UP_R8 ? 0x4c : 0x48, op);
	put_home(at, reg, home);
}

static void put_moves_but_rdi(__u8 **at, __u8 op, const struct plan *plan)
{
	unsigned int reg;

	for (reg = 0; reg < UP_REGISTERS; reg++)
		if (reg != UP_RDI && ((plan->moved | plan->stack) & BIT(reg)))
			put_move(at, op, reg, plan->stack & BIT(reg) ? AT(sp) : homes[reg]);
}

static void put_push_home(__u8 **at, __u8 offset)
{
	PUT(at, 0xff);
	put_home(at, 6, offset);
}

static void put_pop_home(__u8 **at, __u8 offset)
{
	PUT(at, 0x8f);
	put_home(at, 0, offset);
}

static void put_add_rsp(__u8 **at, __s8 bytes)
{
	if (bytes)
		PUT(at, 0x48, 0x83, 0xc4, bytes);
}

/*
 * Pushes the slots, highest first. Returns how many displacements to constants
 * it left in fixups: they count from the image's start until the head is placed.
 */
static unsigned int put_slots(__u8 **at, __u16 needed, __u8 **fixups)
{
	unsigned int count = 0;
	int slot, skipped = 0;

	for (slot = UP_SLOTS_SIZE - 8; slot >= 0; slot -= 8) {
		if (!(needed & BIT(slot / 8))) {
			skipped += 8;
			continue;
		}
		put_add_rsp(at, -skipped);
		skipped = 0;
		if (slot >= UP_SLOT_BUDGET) {
			PUT(at, 0xff, 0x35);		/* push constant(%rip) */
			fixups[count++] = *at;
			put32(at, slot - UP_SLOT_BUDGET);
		} else if (slot == UP_SLOT_FS) {
			put_stack_op(at, PUSH, UP_RSI);
		} else if (slot == UP_SLOT_SP) {
			put_push_home(at, AT(sp));
		} else {
			PUT(at, 0x6a, 0);		/* push $0 */
		}
	}
	return count;
}

static void put_flags(__u8 **at, __u32 trap_flag)
{
	PUT(at, LOAD);
	put_home(at, UP_RAX, AT(flags));
	PUT(at, 0x25);					/* and $UP_IMAGE_FLAGS, %eax */
	put32(at, UP_IMAGE_FLAGS);
	if (trap_flag) {
		PUT(at, 0x65, 0x0b, 0x04, 0x25);	/* or %gs:trap_flag, %eax */
		put32(at, trap_flag);
	}
	put_stack_op(at, PUSH, UP_RAX);
	PUT(at, 0x9d);					/* popf */
}

static __u32 put_head(__u8 *image, const struct plan *plan, __u16 slots,
		      const struct up_link *link)
{
	__u8 head[UP_IMAGE_CODE - sizeof(constants)], *at = head;
	__u8 *fixups[ARRAY_SIZE(constants)];
	unsigned int reg, count;
	__u32 entry;

	/* The tail hands these on, so they may not keep kernel values. */
	slots |= BIT(UP_SLOT_EXIT / 8) | BIT(UP_SLOT_TARGET / 8);
	if (!plan->stack)
		slots |= BIT(UP_SLOT_SP / 8);

	PUT(&at, 0xf3, 0x0f, 0x1e, 0xfa);		/* endbr64 */
	for (reg = 0; reg < UP_REGISTERS; reg++)
		if (plan->saved & BIT(reg))
			put_stack_op(&at, PUSH, reg);
	if (plan->moved & BIT(UP_RDI))
		put_stack_op(&at, PUSH, UP_RDI);
	count = put_slots(&at, slots, fixups);
	for (reg = UP_R8; reg < UP_REGISTERS; reg++)
		if (plan->zeroed & BIT(reg))
			PUT(&at, 0x45, 0x31, 0xc0 | (reg & 7) * 9);	/* xor */
	put_flags(&at, link->trap_flag);
	if (link->smap)
		PUT(&at, 0x0f, 0x01, 0xcb);		/* stac */
	put_moves_but_rdi(&at, LOAD, plan);
	if (plan->moved & BIT(UP_RDI))
		put_move(&at, LOAD, UP_RDI, AT(di));

	entry = UP_IMAGE_CODE - (at - head);
	while (count--) {
		__u8 *fixup = fixups[count];

		put32(&fixup, fixup[0] - (entry + (fixup + 4 - head)));
	}
	memset(image, INT3, entry);
	memcpy(image, constants, sizeof(constants));
	memcpy(image + entry, head, at - head);
	return entry;
}

static void put_tail(__u8 *image, __u8 *at, const struct plan *plan, const struct up_link *link)
{
	bool rdi = plan->moved & BIT(UP_RDI);
	int reg, frame = UP_SLOTS_SIZE + 8 * rdi;

	if (link->smap)
		PUT(&at, 0x0f, 0x01, 0xca);		/* clac */
	else if (!plan->moved && !plan->stack)
		PUT(&at, 0x90);				/* a single step must trap before the pushf */
	if (rdi) {
		put_stack_op(&at, PUSH, UP_RDI);
		PUT(&at, 0x48, LOAD, 0x7c, 0x24, UP_SLOTS_SIZE + 8);	/* regs to %rdi */
		put_pop_home(&at, AT(di));
	}
	put_moves_but_rdi(&at, STORE, plan);
	PUT(&at, 0x9c);					/* pushf */
	put_pop_home(&at, AT(flags));
	put_stack_op(&at, POP, UP_RAX);			/* UP_SLOT_EXIT */
	put_stack_op(&at, POP, UP_RDX);			/* UP_SLOT_TARGET */
	if (plan->stack) {
		put_add_rsp(&at, frame - UP_SLOT_SPILL);
	} else {
		put_add_rsp(&at, UP_SLOT_SP - UP_SLOT_SPILL);
		put_pop_home(&at, AT(sp));
		put_add_rsp(&at, frame - UP_SLOT_SP - 8);
	}
	for (reg = UP_REGISTERS - 1; reg >= 0; reg--)
		if (plan->saved & BIT(reg))
			put_stack_op(&at, POP, reg);
	if (link->return_thunk) {
		PUT(&at, 0xe9);
		put32(&at, link->return_thunk - (link->address + (at + 4 - image)));
	} else {
		PUT(&at, 0xc3);
	}
}

__u32 up_image_link(__u8 *image, __u32 size, const struct up_verdict *verdict,
		    const struct up_link *link)
{
	struct plan plan = plan_registers(image + UP_IMAGE_CODE, size, verdict->registers);
	__u8 *tail = image + UP_IMAGE_CODE + size;

	memset(tail, INT3, UP_IMAGE_EXTRA - UP_IMAGE_CODE);
	put_tail(image, tail, &plan, link);
	return put_head(image, &plan, verdict->slots, link);
}
