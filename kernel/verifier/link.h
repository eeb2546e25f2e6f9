/* SPDX-License-Identifier: GPL-2.0 OR MIT */
#ifndef UP_VERIFIER_LINK_H
#define UP_VERIFIER_LINK_H

#include "verify.h"

/* An image is a head that ends at UP_IMAGE_CODE, verified code, and a tail. */
#define UP_IMAGE_CODE		192
#define UP_IMAGE_EXTRA		(UP_IMAGE_CODE + 128)

/* The arithmetic flags, IF and ID. No other of the user's flags reaches ring 0. */
#define UP_IMAGE_FLAGS		0x200ad7

struct up_link {
	__u64 address;		/* where the image will run */
	__u64 return_thunk;	/* jumped to in place of a ret, unless 0 */
	__u32 trap_flag;	/* the word at %gs:this is added to the flags at entry, unless 0 */
	bool smap;
};

/*
 * An image is called as
 *
 *	struct up_outcome image(struct up_regs *regs, __u64 fs_base);
 *
 * with fs_base below 2^47. It updates the general registers, sp and flags.
 */
struct up_outcome {
	__u64 exit;		/* UP_SLOT_EXIT: 0 if the code did not set it */
	__u64 target;		/* UP_SLOT_TARGET, if the exit is an unknown target */
};

/*
 * Wraps the size bytes at image + UP_IMAGE_CODE, which got this verdict, and
 * returns the offset of the entry point. Fills size + UP_IMAGE_EXTRA bytes.
 */
__u32 up_image_link(__u8 *image, __u32 size, const struct up_verdict *verdict,
		    const struct up_link *link);

#endif
