/* SPDX-License-Identifier: GPL-2.0 OR MIT */
#ifndef UP_VERIFIER_DECODE_H
#define UP_VERIFIER_DECODE_H

#include "base.h"

enum { UP_LEGACY, UP_VEX, UP_EVEX };
enum { UP_MAP_1, UP_MAP_0F, UP_MAP_0F38, UP_MAP_0F3A };
enum { UP_PP_NONE, UP_PP_66, UP_PP_F3, UP_PP_F2 };

/* Everything that selects an opcode, in one number. */
#define UP_KEY(encoding, map, pp, opcode) \
	((encoding) << 12 | (map) << 10 | (pp) << 8 | (opcode))

/* The instructions that rules speak of. */
#define UP_OP(map, opcode)	UP_KEY(UP_LEGACY, map, UP_PP_NONE, opcode)

enum {
	UP_OP_ADD	= UP_OP(UP_MAP_1, 0x01),
	UP_OP_AND	= UP_OP(UP_MAP_1, 0x21),
	UP_OP_AND_FROM	= UP_OP(UP_MAP_1, 0x23),
	UP_OP_XOR	= UP_OP(UP_MAP_1, 0x31),
	UP_OP_CMP_WITH	= UP_OP(UP_MAP_1, 0x3b),
	UP_OP_ALU_IMM	= UP_OP(UP_MAP_1, 0x81),
	UP_OP_ALU_IMM8	= UP_OP(UP_MAP_1, 0x83),
	UP_OP_STORE	= UP_OP(UP_MAP_1, 0x89),
	UP_OP_LOAD	= UP_OP(UP_MAP_1, 0x8b),
	UP_OP_LEA	= UP_OP(UP_MAP_1, 0x8d),
	UP_OP_LOAD_IMM	= UP_OP(UP_MAP_1, 0xb8),
	UP_OP_STORE_IMM	= UP_OP(UP_MAP_1, 0xc7),
	UP_OP_NOP	= UP_OP(UP_MAP_0F, 0x1f),
	UP_OP_LOAD_BYTE	= UP_OP(UP_MAP_0F, 0xb6),
	UP_OP_LOAD_WORD	= UP_OP(UP_MAP_0F, 0xb7),
	UP_OP_PEXT	= UP_KEY(UP_VEX, UP_MAP_0F38, UP_PP_F3, 0xf5),
};

/* The operations of UP_OP_ALU_IMM, by ModRM.reg. */
enum { UP_ALU_ADD = 0, UP_ALU_AND = 4, UP_ALU_CMP = 7 };

/* What a form does. REG, RM and V are the three fields that name a register. */
enum {
	UP_MEM		= 0x00001,	/* ModRM may name memory */
	UP_REG		= 0x00002,	/* REG is a general register, */
	UP_REG_W	= 0x00004,	/* which is written, */
	UP_REG_8	= 0x00008,	/* and is one byte wide */
	UP_RM		= 0x00010,	/* the same for RM, unless it names memory */
	UP_RM_W		= 0x00020,
	UP_RM_8		= 0x00040,
	UP_RM_IN_OP	= 0x00080,	/* RM is the opcode's low three bits */
	UP_V_USED	= 0x00100,
	UP_V		= 0x00200,
	UP_V_W		= 0x00400,
	UP_LOCK		= 0x00800,	/* may be locked */
	UP_NO_ACCESS	= 0x01000,	/* computes an address and leaves it alone */
	UP_AT_SI	= 0x02000,	/* string operands */
	UP_AT_DI	= 0x04000,
	UP_REP		= 0x08000,
	UP_JUMP		= 0x10000,
	UP_BRANCH	= 0x20000,	/* a jump that may fall through */
	UP_FPU		= 0x40000,	/* touches vector, mask or x87 state */
	UP_X87		= 0x80000,
	UP_ROUNDS	= 0x100000,	/* EVEX may give a rounding mode */
	UP_BIT_OFFSET	= 0x200000,	/* REG picks a bit, however far from the operand */
};

struct up_insn {
	__s64 imm;		/* sign-extended; a jump's distance */
	__s32 disp;		/* before EVEX scales a one-byte value by up to 64 */
	__u32 flags;		/* UP_MEM only if this instruction names memory */
	__u16 key;
	__u16 named;		/* general registers read or written, the address's too */
	__u16 written;
	__u8 size;
	__u8 reg, rm, base, index, scale;
	bool wide;		/* the W bit */
	bool in_fs;
};

/* False unless the bytes start with a whole instruction on the allow list. */
bool up_insn_decode(struct up_insn *insn, const __u8 *code, __u32 size);

#endif
