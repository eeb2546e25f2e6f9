// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Decodes the instructions on the allow list, and nothing else. Segment and
 * address-size prefixes are not on it, nor is more than one of 66, F2 and F3.
 */
#include "decode.h"

#define MAX_INSN_SIZE	15

struct form {
	__u16 first, last;	/* keys */
	__u8 digits;		/* allowed values of ModRM.reg; 0 without ModRM */
	__u8 rms;		/* allowed values of ModRM.rm as a register */
	__u8 sizes;		/* allowed values of W * 4 + L */
	__u8 imm_size;
	__u8 implicit;		/* %rax to %rdi, used without being encoded */
	__u32 flags;
};

/* Sorted by key. Two rows cover either the same keys or none in common. */
static const struct form forms[] = {
#include "forms.inc"
};

/* Where the search for each one-byte opcode starts. Most instructions have one. */
static const __u16 first_rows[256] = {
#include "first_rows.inc"
};

struct cursor {
	const __u8 *code;
	__u32 size, at;
};

/* What comes before ModRM. The extension bits are ready to be added. */
struct prefix {
	__u8 encoding, map, pp, r, x, b, v, w, l;
	bool rex, lock, high_r, high_v, rounding;
};

/* Reads zeros past the end; the caller checks the position once it is done. */
static __u8 take(struct cursor *c)
{
	__u32 at = c->at++;

	return at < c->size ? c->code[at] : 0;
}

static inline __s64 take_signed(struct cursor *c, unsigned int size)
{
	unsigned int spare = 64 - 8 * size;
	__u64 value = 0;

	if (!size)
		return 0;
	if (c->at + sizeof(value) <= c->size)
		memcpy(&value, c->code + c->at, sizeof(value));
	else if (c->at + size <= c->size)
		memcpy(&value, c->code + c->at, size);
	c->at += size;
	return (__s64)(value << spare) >> spare;
}

static bool take_vector_prefix(struct cursor *c, struct prefix *p, __u8 escape)
{
	__u8 byte = take(c);

	p->encoding = escape == 0x62 ? UP_EVEX : UP_VEX;
	p->r = byte & 0x80 ? 0 : 8;
	p->map = UP_MAP_0F;
	if (escape != 0xc5) {
		p->x = byte & 0x40 ? 0 : 8;
		p->b = byte & 0x20 ? 0 : 8;
		p->high_r = escape == 0x62 && !(byte & 0x10);
		p->map = byte & (escape == 0x62 ? 0x0f : 0x1f);
		byte = take(c);
		p->w = byte >> 7;
	}
	p->v = ~byte >> 3 & 15;
	p->l = byte >> 2 & 1;
	p->pp = byte & 3;
	if (escape == 0x62) {
		/* EVEX fixes the bit where VEX has L; APX makes it an index bit. */
		if (!p->l)
			return false;
		byte = take(c);
		p->l = byte >> 5 & 3;
		p->rounding = byte & 0x10;
		p->high_v = !(byte & 0x08);
	}
	return p->map >= UP_MAP_0F && p->map <= UP_MAP_0F3A;
}

/* Returns the opcode, or -1. A misplaced prefix ends up as an unlisted opcode. */
static int take_opcode(struct cursor *c, struct prefix *p)
{
	__u8 byte = take(c);

	if (byte == 0xc4 || byte == 0xc5 || byte == 0x62)
		return take_vector_prefix(c, p, byte) ? take(c) : -1;

	for (; byte == 0x66 || (byte & 0xfc) == 0xf0; byte = take(c)) {
		if (byte == 0xf0 && !p->lock)
			p->lock = true;
		else if (byte == 0x66 && !p->pp)
			p->pp = UP_PP_66;
		else if (byte == 0xf3 && !p->pp)
			p->pp = UP_PP_F3;
		else if (byte == 0xf2 && !p->pp)
			p->pp = UP_PP_F2;
		else
			break;
	}
	if ((byte & 0xf0) == 0x40) {
		p->rex = true;
		p->w = byte >> 3 & 1;
		p->r = byte << 1 & 8;
		p->x = byte << 2 & 8;
		p->b = byte << 3 & 8;
		byte = take(c);
	}
	if (byte != 0x0f)
		return byte;
	byte = take(c);
	if (byte != 0x38 && byte != 0x3a) {
		p->map = UP_MAP_0F;
		return byte;
	}
	p->map = byte == 0x38 ? UP_MAP_0F38 : UP_MAP_0F3A;
	return take(c);
}

static bool form_matches(const struct form *form, const struct prefix *p, __u8 modrm)
{
	bool memory = modrm < 0xc0;
	__u8 sizes = BIT(p->l);

	/* With a rounding mode the L bits hold that mode, not a length. */
	if (p->rounding && !memory)
		sizes = form->flags & UP_ROUNDS ? 7 : 0;
	if (!(form->sizes & sizes << 4 * p->w))
		return false;
	if (!form->digits)
		return true;
	if (!(form->digits & BIT(modrm >> 3 & 7)))
		return false;
	return memory ? form->flags & UP_MEM : form->rms & BIT(modrm & 7);
}

static unsigned int first_row(__u16 key)
{
	unsigned int low = 0, high = ARRAY_SIZE(forms);

	if (key < ARRAY_SIZE(first_rows))
		return first_rows[key];
	while (low < high) {
		unsigned int middle = (low + high) / 2;

		if (forms[middle].last < key)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static const struct form *form_find(__u16 key, const struct prefix *p, __u8 modrm)
{
	unsigned int row;

	for (row = first_row(key); row < ARRAY_SIZE(forms) && forms[row].first <= key; row++)
		if (form_matches(&forms[row], p, modrm))
			return &forms[row];
	return NULL;
}

static void take_address(struct cursor *c, const struct prefix *p, __u8 modrm,
			 struct up_insn *insn)
{
	unsigned int mod = modrm >> 6, base = modrm & 7;
	bool sib = base == UP_RSP;

	if (sib) {
		__u8 byte = take(c), index = (byte >> 3 & 7) | p->x;

		base = byte & 7;
		insn->scale = byte >> 6;
		if (index != UP_RSP) {
			insn->index = index;
			insn->named |= BIT(index);
		}
	}
	if (mod == 0 && base == UP_RBP) {
		insn->base = sib ? UP_NONE : UP_RIP;
		insn->disp = take_signed(c, 4);
		return;
	}
	insn->base = base | p->b;
	insn->disp = take_signed(c, mod == 2 ? 4 : mod);
	/* The slots are a matter for the verifier, which looks at the base. */
	if (insn->base != UP_RSP)
		insn->named |= BIT(insn->base);
}

static void name_register(struct up_insn *insn, __u8 reg, bool written, bool legacy_byte)
{
	/* Without REX, byte registers 4 to 7 are %ah, %ch, %dh and %bh. */
	__u16 bit = BIT(legacy_byte ? reg & 3 : reg);

	insn->named |= bit;
	if (written)
		insn->written |= bit;
}

bool up_insn_decode(struct up_insn *insn, const __u8 *code, __u32 size)
{
	struct cursor c = { code, size < MAX_INSN_SIZE ? size : MAX_INSN_SIZE, 0 };
	struct prefix p = { 0 };
	const struct form *form;
	int opcode = take_opcode(&c, &p);
	__u8 modrm = c.at < c.size ? code[c.at] : 0;
	__u32 flags;

	if (opcode < 0)
		return false;
	*insn = (struct up_insn){
		.key = UP_KEY(p.encoding, p.map, p.pp, opcode),
		.reg = UP_NONE, .rm = UP_NONE, .base = UP_NONE, .index = UP_NONE,
		.wide = p.w,
	};
	form = form_find(insn->key, &p, modrm);
	if (!form)
		return false;

	flags = form->flags;
	if (form->digits) {
		take(&c);
		insn->reg = (modrm >> 3 & 7) | p.r;
		if (modrm < 0xc0) {
			take_address(&c, &p, modrm, insn);
			flags &= ~(UP_RM | UP_RM_W | UP_RM_8);
		} else {
			insn->rm = (modrm & 7) | p.b;
			flags &= ~(UP_MEM | UP_LOCK);
		}
	} else if (flags & UP_RM_IN_OP) {
		insn->rm = (opcode & 7) | p.b;
	} else if (p.r || p.x || p.b) {
		/* REX.B would turn pause into an exchange with %r8. */
		return false;
	}
	insn->imm = take_signed(&c, form->imm_size);

	/* CPUs keep these encodings for later use. */
	if ((p.lock && !(flags & UP_LOCK)) || (p.high_r && (flags & UP_REG)) ||
	    ((p.v || p.high_v) && !(flags & UP_V_USED)))
		return false;

	insn->named |= form->implicit;
	insn->written |= form->implicit;
	if (flags & UP_REG)
		name_register(insn, insn->reg, flags & UP_REG_W, (flags & UP_REG_8) && !p.rex);
	if (flags & UP_RM)
		name_register(insn, insn->rm, flags & UP_RM_W, (flags & UP_RM_8) && !p.rex);
	if (flags & UP_V)
		name_register(insn, p.v, flags & UP_V_W, false);
	insn->flags = flags;
	insn->size = c.at;
	return c.at <= c.size;
}
