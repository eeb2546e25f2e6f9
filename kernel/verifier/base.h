/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* The little that the verifier needs, in the kernel and in user space. */
#ifndef UP_VERIFIER_BASE_H
#define UP_VERIFIER_BASE_H

#ifdef __KERNEL__
#include <linux/bits.h>
#include <linux/kernel.h>
#include <linux/string.h>
#include <linux/types.h>
#else
#include <linux/types.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>

#define noinline
#define BIT(n)		(1UL << (n))
#define ARRAY_SIZE(a)	(sizeof(a) / sizeof(*(a)))
#endif

#include "../uapi/underpass.h"

/* Register numbers, as instructions encode them. */
enum {
	UP_RAX, UP_RCX, UP_RDX, UP_RBX, UP_RSP, UP_RBP, UP_RSI, UP_RDI,
	UP_R8, UP_R12 = 12, UP_REGISTERS = 16,
	UP_RIP = UP_REGISTERS, UP_NONE,
};

#endif
