/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* The numbers and layouts of isa/README.md. The module and the emulator share this file. */
#ifndef UP_SAFECALL_ARCHITECTURE_H
#define UP_SAFECALL_ARCHITECTURE_H

#define SAFE_CPUID_LEAF		0x40000100
#define SAFE_CPUID_EBX		0x53504d4a	/* "JMPS" */
#define SAFE_CPUID_ECX		0x53544552	/* "RETS" */
#define SAFE_CPUID_EDX_SAFE	1
/* The emulator's own: its counts of TLB flushes. */
#define SAFE_CPUID_FLUSH_LEAF	0x40000101

#define SAFE_MSR_BLOCK		0x40000f00

/* Both instructions are 0F B9 and a ModRM byte. That of JMPS has its register in the low bits. */
#define SAFE_OPCODE		0xb9
#define SAFE_MODRM_JMPS		0xf8
#define SAFE_MODRM_RETS		0xf0
#define SAFE_INSN_SIZE		3

#define SAFE_PTE_SAFE_BIT	52
#define SAFE_PTE_ENTRY_BIT	53
#define SAFE_PTE_RING_SHIFT	54

#define SAFE_ENTRY_SHIFT	10
#define SAFE_DOMAIN_SHIFT	30
#define SAFE_DOMAINS		256
#define SAFE_DEPTH		4

#define SAFE_BLOCK_SIZE		4096

#ifndef __ASSEMBLY__

#include <linux/types.h>

enum safe_state {
	SAFE_NOT_SUSPENDED,
	SAFE_INTERRUPTED,
	SAFE_IN_SYSCALL,
	SAFE_FAULTED,
};

/* One call in progress. All but the target is its caller's. */
struct safe_frame {
	__u64 target;
	__u64 ip, sp, flags, ring;
};

/* The processor's state for one thread, at the start of a safe page. */
struct safe_block {
	/* Set by the system. */
	__u64 stack;
	__u64 window;
	__u64 permits[SAFE_DOMAINS / 64];
	__u32 attention;

	/* Set by the processor. */
	__u32 depth;
	struct safe_frame frames[SAFE_DEPTH];
	__u32 state;
	__u32 vector;
	__u64 address;
	__u64 registers[16];	/* in the order of their encodings */
	__u64 ip, flags;
	__u16 cs, ss, ring, reserved;
};

#endif
#endif
