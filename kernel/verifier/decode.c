// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Decodes the instructions on the allow list, and nothing else. The address-size
 * prefix is not on it, nor is more than one of 66, F2 and F3. The only segment is
 * %fs, as the first byte of an access that has no base and no index.
 */
#include "decode.h"

#define MAX_INSN_SIZE	15
#define FS_PREFIX	0x64
/* Decoding reads no further: 8 bytes up to the opcode, 6 of an address, and a word. */
#define WINDOW		24

enum { REX_B = 1, REX_X = 2, REX_R = 4, REX_W = 8, REX = 0x40 };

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

/* Where the search starts for each opcode with no prefix, of one byte or after 0F. */
static const __u16 first_rows[2][256] = {
#include "first_rows.inc"
};

/* What comes before ModRM. */
struct prefix {
	unsigned int key, rex, v, l;
	__u32 needed, banned;	/* flags of the form; CPUs keep the other encodings for later use */
	bool rounding;
};

/* A register's number, from its low three bits and one of REX. */
static unsigned int extend(const struct prefix *p, unsigned int bits, unsigned int rex_bit)
{
	return (bits & 7) | (p->rex & rex_bit ? 8 : 0);
}

static inline __s64 take_signed(const __u8 **at, unsigned int size)
{
	unsigned int spare = 64 - 8 * size;
	__u64 value;

	if (!size)
		return 0;
	memcpy(&value, *at, sizeof(value));
	*at += size;
	return (__s64)(value << spare) >> spare;
}

/* These two return what follows the opcode, or NULL. */
static const __u8 *take_vector_opcode(const __u8 *at, struct prefix *p)
{
	unsigned int escape = *at++, byte = *at++, map = UP_MAP_0F;

	p->rex = ~byte >> 5 & (escape == 0xc5 ? REX_R : REX_R | REX_X | REX_B);
	if (escape != 0xc5) {
		p->banned = escape == 0x62 && !(byte & 0x10) ? UP_REG : 0;
		map = byte & (escape == 0x62 ? 0x0f : 0x1f);
		byte = *at++;
		p->rex |= byte & 0x80 ? REX_W : 0;
	}
	p->key = UP_KEY(escape == 0x62 ? UP_EVEX : UP_VEX, map, byte & 3, 0);
	p->v = ~byte >> 3 & 15;
	p->needed = p->v ? UP_V_USED : 0;
	p->l = byte >> 2 & 1;
	if (escape == 0x62) {
		/* EVEX fixes the bit where VEX has L; APX makes it an index bit. */
		if (!p->l)
			return NULL;
		byte = *at++;
		p->l = byte >> 5 & 3;
		p->rounding = byte & 0x10;
		p->needed |= byte & 0x08 ? 0 : UP_V_USED;
	}
	p->key |= *at++;
	return map >= UP_MAP_0F && map <= UP_MAP_0F3A ? at : NULL;
}

/* A misplaced prefix ends up as an unlisted opcode. */
static const __u8 *take_opcode(const __u8 *at, struct prefix *p)
{
	unsigned int byte = *at, map = UP_MAP_1, pp = UP_PP_NONE;

	if (byte == 0xc4 || byte == 0xc5 || byte == 0x62)
		return take_vector_opcode(at, p);

	for (; byte == 0x66 || (byte & 0xfc) == 0xf0; byte = *++at) {
		if (byte == 0xf0 && !p->needed)
			p->needed = UP_LOCK;
		else if (byte == 0x66 && !pp)
			pp = UP_PP_66;
		else if (byte == 0xf3 && !pp)
			pp = UP_PP_F3;
		else if (byte == 0xf2 && !pp)
			pp = UP_PP_F2;
		else
			break;
	}
	if ((byte & 0xf0) == REX) {
		p->rex = byte;
		byte = *++at;
	}
	if (byte == 0x0f) {
		byte = *++at;
		map = byte == 0x38 ? UP_MAP_0F38 : byte == 0x3a ? UP_MAP_0F3A : UP_MAP_0F;
		if (map != UP_MAP_0F)
			byte = *++at;
	}
	p->key = UP_KEY(UP_LEGACY, map, pp, byte);
	return at + 1;
}

static bool form_matches(const struct form *form, const struct prefix *p, unsigned int modrm)
{
	unsigned int sizes = form->sizes >> (p->rex & REX_W ? 4 : 0);
	bool memory = modrm < 0xc0;

	/* With a rounding mode the L bits hold that mode, not a length. */
	if (p->rounding && !memory ? !(form->flags & UP_ROUNDS) || !(sizes & 7) : !(sizes >> p->l & 1))
		return false;
	if (!form->digits)
		return true;
	if (!(form->digits & BIT(modrm >> 3 & 7)))
		return false;
	return memory ? form->flags & UP_MEM : form->rms & BIT(modrm & 7);
}

static unsigned int first_row(unsigned int key)
{
	unsigned int low = 0, high = ARRAY_SIZE(forms);

	if (!(key & ~UP_OP(UP_MAP_0F, 0xff)))
		return first_rows[key > 0xff][key & 0xff];
	while (low < high) {
		unsigned int middle = (low + high) / 2;

		if (forms[middle].last < key)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static const struct form *form_find(const struct prefix *p, unsigned int modrm)
{
	const struct form *form = forms + first_row(p->key);

	for (; form < forms + ARRAY_SIZE(forms) && form->first <= p->key; form++)
		if (form_matches(form, p, modrm))
			return form;
	return NULL;
}

/* Returns the registers that it names. The slots are a matter for the verifier, which sees the base. */
static unsigned int take_address(const __u8 **at, const struct prefix *p, unsigned int modrm,
				 struct up_insn *insn)
{
	unsigned int mod = modrm >> 6, base = modrm & 7, named = 0;
	bool sib = base == UP_RSP;

	if (sib) {
		unsigned int byte = *(*at)++, index = extend(p, byte >> 3, REX_X);

		base = byte & 7;
		insn->scale = byte >> 6;
		if (index != UP_RSP) {
			insn->index = index;
			named = BIT(index);
		}
	}
	if (mod == 0 && base == UP_RBP) {
		insn->base = sib ? UP_NONE : UP_RIP;
		insn->disp = take_signed(at, 4);
		return named;
	}
	base = extend(p, base, REX_B);
	insn->base = base;
	insn->disp = mod == 2 ? take_signed(at, 4) : take_signed(at, mod);
	return named | (BIT(base) & ~BIT(UP_RSP));
}

/* Without REX, byte registers 4 to 7 are %ah, %ch, %dh and %bh. */
static unsigned int set_of(const struct prefix *p, unsigned int reg, bool is_byte)
{
	return BIT(is_byte && !(p->rex & REX) ? reg & 3 : reg);
}

/* The x87 unit would record the address without its segment. */
static bool is_fixed_access(const struct up_insn *insn)
{
	return (insn->flags & (UP_MEM | UP_NO_ACCESS | UP_X87)) == UP_MEM &&
	       insn->base == UP_NONE && insn->index == UP_NONE;
}

static bool decode_window(struct up_insn *insn, const __u8 *code)
{
	unsigned int named = 0, written, set, modrm;
	struct prefix p = { 0 };
	bool in_fs = *code == FS_PREFIX;
	const __u8 *at = take_opcode(code + in_fs, &p);
	const struct form *form = at ? form_find(&p, *at) : NULL;
	__u32 flags;

	if (!form)
		return false;
	*insn = (struct up_insn){
		.key = p.key,
		.reg = UP_NONE, .rm = UP_NONE, .base = UP_NONE, .index = UP_NONE,
		.wide = p.rex & REX_W,
	};
	flags = form->flags;
	if (form->digits) {
		modrm = *at++;
		insn->reg = extend(&p, modrm >> 3, REX_R);
		if (modrm < 0xc0) {
			named = take_address(&at, &p, modrm, insn);
			flags &= ~(UP_RM | UP_RM_W | UP_RM_8);
		} else {
			insn->rm = extend(&p, modrm, REX_B);
			flags &= ~(UP_MEM | UP_LOCK);
		}
	} else if (flags & UP_RM_IN_OP) {
		insn->rm = extend(&p, p.key, REX_B);
	} else if (p.rex & (REX_R | REX_X | REX_B)) {
		/* REX.B would turn pause into an exchange with %r8. */
		return false;
	}
	insn->imm = take_signed(&at, form->imm_size);

	written = form->implicit;
	if (flags & UP_REG) {
		set = set_of(&p, insn->reg, flags & UP_REG_8);
		named |= set;
		written |= flags & UP_REG_W ? set : 0;
	}
	if (flags & UP_RM) {
		set = set_of(&p, insn->rm, flags & UP_RM_8);
		named |= set;
		written |= flags & UP_RM_W ? set : 0;
	}
	if (flags & UP_V) {
		named |= BIT(p.v);
		written |= flags & UP_V_W ? BIT(p.v) : 0;
	}
	insn->named = named | written;
	insn->written = written;
	insn->flags = flags;
	insn->size = at - code;
	insn->in_fs = in_fs;
	if (in_fs && !is_fixed_access(insn))
		return false;
	return !(p.needed & ~flags) && !(p.banned & flags) && at - code <= MAX_INSN_SIZE;
}

static noinline bool decode_near_end(struct up_insn *insn, const __u8 *code, __u32 size)
{
	__u8 padded[WINDOW] = { 0 };

	memcpy(padded, code, size);
	return up_insn_decode(insn, padded, WINDOW) && insn->size <= size;
}

bool up_insn_decode(struct up_insn *insn, const __u8 *code, __u32 size)
{
	return size < WINDOW ? decode_near_end(insn, code, size) : decode_window(insn, code);
}
