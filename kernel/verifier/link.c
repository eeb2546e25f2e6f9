// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * The code that enters and leaves one trace. It moves only the registers that
 * the verifier saw the trace use: the others keep kernel values, which the trace
 * has no instruction to look at.
 */
#include "link.h"

/* The register that points to struct up_regs. Short traces seldom use it. */
#define BASE		15
#define INT3		0xcc
#define AT(field)	offsetof(struct up_regs, field)

enum { STORE = 0x89, LOAD = 0x8b };

static const __u8 homes[UP_REGISTERS] = {
	AT(ax), AT(cx), AT(dx), AT(bx), AT(sp), AT(bp), AT(si), AT(di),
	AT(r8), AT(r9), AT(r10), AT(r11), AT(r12), AT(r13), AT(r14), AT(r15),
};

/* Where each register comes from and goes to. */
struct plan {
	__u16 moved;		/* its home in struct up_regs */
	__u16 zeroed;		/* nowhere */
	__u16 stack;		/* the user's stack pointer */
	bool flags_in_slot;
};

/* Whatever the trace declares, each register that it names gets a value that is not ours. */
static struct plan plan_registers(const __u8 *code, __u32 size, __u16 named)
{
	static const __u32 opcode = UP_BORROW_OPCODE;
	__u16 borrowed = 0, stack = 0;
	bool flags_in_slot = false;

	if (size >= UP_BORROW_SIZE && !memcmp(code, &opcode, 4)) {
		stack = (code[4] & code[5]) << UP_R8;
		stack &= -stack;
		named |= stack;
		borrowed = code[4] << UP_R8 & named;
		flags_in_slot = code[6] & UP_BORROW_FLAGS;
	}
	return (struct plan){ named & ~borrowed, borrowed & ~stack, stack, flags_in_slot };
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

/* Ends a jump to @target, which counts from the start of @image. */
static void put_distance(__u8 **at, const __u8 *image, __u32 target)
{
	put32(at, target - (*at + 4 - image));
}

static void put_jump(__u8 **at, const __u8 *image, const struct up_link *link, __u64 address)
{
	PUT(at, 0xe9);
	put_distance(at, image, address - link->address);
}

/* ModRM and displacement for offset(%r15), after a REX.B. */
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
	PUT(at, reg >= UP_R8 ? 0x4d : 0x49, op);
	put_home(at, reg, home);
}

static void put_slot_move(__u8 **at, __u8 op, unsigned int reg, __u8 slot)
{
	PUT(at, reg >= UP_R8 ? 0x4c : 0x48, op, 0x44 | (reg & 7) << 3, 0x24, slot);
}

static void put_register_move(__u8 **at, __u8 op, unsigned int reg, const struct plan *plan)
{
	if ((plan->moved | plan->stack) & BIT(reg))
		put_move(at, op, reg, plan->stack & BIT(reg) ? AT(sp) : homes[reg]);
}

/* Several times as fast as popf. The upper byte is 0x0a with OF and 0x02 without. */
static void put_flags(__u8 **at)
{
	put_move(at, LOAD, UP_RAX, AT(flags));
	PUT(at, 0x80, 0xc4, 0x78);			/* add $0x78, %ah */
	PUT(at, 0x88, 0xc4);				/* mov %al, %ah */
	PUT(at, 0x9e);					/* sahf */
}

/* @held is the offset that it goes to in place of the code. */
static __u32 put_head(__u8 *image, __u32 held, const struct plan *plan, __u16 slots,
		      const struct up_link *link)
{
	__u8 head[UP_IMAGE_CODE], *at = head, *to_held;
	unsigned int reg;
	__u32 entry;

	if (link->ibt)
		PUT(&at, 0xf3, 0x0f, 0x1e, 0xfa);	/* endbr64 */
	PUT(&at, 0x41, 0x85, 0x34, 0x24, 0x0f, 0x85);	/* test %esi, (%r12); jnz */
	to_held = at;
	at += 4;
	PUT(&at, 0xc7, 0x04, 0x24, 0, 0, 0, 0);		/* movl $0, UP_SLOT_EXIT(%rsp) */
	if (slots & BIT(UP_SLOT_BUDGET / 8)) {
		PUT(&at, 0x48, 0xb8);			/* movabs, to %rax */
		put(&at, &(__u64){ (1ULL << UP_ADDRESS_BITS) - UP_BUDGET }, 8);
		put_slot_move(&at, STORE, UP_RAX, UP_SLOT_BUDGET);
	}
	if (!plan->stack) {
		put_move(&at, LOAD, UP_RAX, AT(sp));
		put_slot_move(&at, STORE, UP_RAX, UP_SLOT_SP);
	}
	/* Where the flags are not loaded, they show only that the test above gave zero. */
	if (!plan->flags_in_slot)
		put_flags(&at);
	if (slots & BIT(UP_SLOT_FLAGS / 8)) {
		put_move(&at, LOAD, UP_RAX, AT(flags));
		put_slot_move(&at, STORE, UP_RAX, UP_SLOT_FLAGS);
	}
	if (link->smap)
		PUT(&at, 0x0f, 0x01, 0xcb);		/* stac */
	for (reg = 0; reg < UP_REGISTERS; reg++) {
		put_register_move(&at, LOAD, reg, plan);
		if (plan->zeroed & BIT(reg))
			PUT(&at, 0x41, 0xb8 | (reg & 7), 0, 0, 0, 0);	/* mov $0 */
	}

	entry = UP_IMAGE_CODE - (at - head);
	put_distance(&to_held, head, held - entry);
	memset(image, INT3, entry);
	memcpy(image + entry, head, at - head);
	return entry;
}

static void put_shortcut(__u8 **at, const __u8 *image, const struct up_shortcut *shortcut,
			 const struct up_link *link)
{
	PUT(at, 0x81, 0x3c, 0x24);			/* cmpl, with UP_SLOT_EXIT(%rsp) */
	put32(at, shortcut->exit);
	PUT(at, 0x75, 18);				/* jne to the next */
	PUT(at, 0x48, 0x3d);				/* cmp, with %rax */
	put32(at, shortcut->nr);
	PUT(at, 0x75, 10);
	PUT(at, 0xb9);					/* mov, to %ecx */
	put32(at, shortcut->call);
	put_jump(at, image, link, shortcut->address);
}

/* Returns the offset of a jump to link->held. */
static __u32 put_tail(__u8 *image, __u8 *at, const struct plan *plan, const struct up_link *link)
{
	__u16 stored = plan->moved | plan->stack;
	__u32 i, held;

	if (link->smap)
		PUT(&at, 0x0f, 0x01, 0xca);		/* clac */
	if (stored & BIT(BASE)) {
		PUT(&at, 0x41, 0x57);			/* push %r15 */
		put_slot_move(&at, LOAD, BASE, UP_FRAME_REGS + 8);
		PUT(&at, 0x41, 0x8f);			/* pop */
		put_home(&at, 0, plan->stack & BIT(BASE) ? AT(sp) : homes[BASE]);
	} else if (plan->zeroed & BIT(BASE)) {
		put_slot_move(&at, LOAD, BASE, UP_FRAME_REGS);
	}
	for (i = 0; i < BASE; i++)
		put_register_move(&at, STORE, i, plan);
	if (!plan->stack) {
		put_slot_move(&at, LOAD, UP_RCX, UP_SLOT_SP);
		put_move(&at, STORE, UP_RCX, AT(sp));
	}
	/* The upper half has ID, which the head has not loaded. */
	PUT(&at, 0x9c, 0x59, 0x66, 0x41, STORE);	/* pushf; pop %rcx; mov %cx */
	put_home(&at, UP_RCX, AT(flags));

	if (link->shortcut_count && !(stored & BIT(UP_RAX)))
		put_move(&at, LOAD, UP_RAX, AT(ax));
	for (i = 0; i < link->shortcut_count; i++)
		put_shortcut(&at, image, &link->shortcuts[i], link);
	put_jump(&at, image, link, link->ran);
	PUT(&at, INT3);

	/* A head that is single-stepped has to take one more step within the image. */
	held = at - image;
	put_jump(&at, image, link, link->held);
	return held;
}

__u32 up_image_link(__u8 *image, __u32 size, const struct up_verdict *verdict,
		    const struct up_link *link)
{
	struct plan plan = plan_registers(image + UP_IMAGE_CODE, size, verdict->registers);
	__u8 *tail = image + UP_IMAGE_CODE + size;

	memset(tail, INT3, up_image_size(0, link->shortcut_count) - UP_IMAGE_CODE);
	return put_head(image, put_tail(image, tail, &plan, link), &plan, verdict->slots, link);
}
