/* SPDX-License-Identifier: GPL-2.0 OR MIT */
#ifndef UP_VERIFIER_LINK_H
#define UP_VERIFIER_LINK_H

#include "verify.h"

/* An image is a head that ends at UP_IMAGE_CODE, verified code, and a tail. */
#define UP_IMAGE_CODE		192
#define UP_IMAGE_EXTRA		(UP_IMAGE_CODE + 128)
/* Each shortcut adds this to the tail. */
#define UP_SHORTCUT_SIZE	32
#define UP_MAX_SHORTCUTS	12

/* The arithmetic flags, IF and ID. A thread that has any other may not enter an image. */
#define UP_IMAGE_FLAGS		0x200ad7

/*
 * An image is entered and left by jumps. At its entry:
 *
 *	%r15	points to the thread's struct up_regs, and so does UP_FRAME_REGS(%rsp)
 *	%rsp	points to the slots, which hold nothing that the thread may not see;
 *		UP_SLOT_FS, UP_SLOT_LOW and UP_SLOT_HIGH have their values
 *	%fs	has the base that is in UP_SLOT_FS
 *	%r12	points to a 32-bit word; if that has a bit of %esi, the code is not run
 *
 * It updates the general registers, sp and the arithmetic flags in up_regs, and
 * keeps only %r15 and %rsp.
 */
#define UP_FRAME_REGS		UP_SLOTS_SIZE

/* A way out for runs that end at @exit with @nr in rax. There %rax is @nr, and %ecx is @call. */
struct up_shortcut {
	__u64 address;
	__u32 exit, nr, call;
};

struct up_link {
	__u64 address;		/* where the image will run */
	__u64 ran;		/* where it goes after the code, if it takes no shortcut */
	__u64 held;		/* and where, in place of the code */
	const struct up_shortcut *shortcuts;
	__u32 shortcut_count;
	bool smap, ibt;
};

/* The first two slots after a run. */
struct up_outcome {
	__u64 exit;		/* UP_SLOT_EXIT: 0 if the code did not set it */
	__u64 target;		/* UP_SLOT_TARGET, if the exit is an unknown target */
};

static inline __u32 up_image_size(__u32 code_size, __u32 shortcut_count)
{
	return code_size + UP_IMAGE_EXTRA + shortcut_count * UP_SHORTCUT_SIZE;
}

/*
 * Wraps the size bytes at image + UP_IMAGE_CODE, which got this verdict, and
 * returns the offset of the entry point. Fills up_image_size() bytes.
 */
__u32 up_image_link(__u8 *image, __u32 size, const struct up_verdict *verdict,
		    const struct up_link *link);

#endif
