/* SPDX-License-Identifier: GPL-2.0 */
/* Addresses and offsets that C and assembly share. */
#ifndef UP_SAFECALL_LAYOUT_H
#define UP_SAFECALL_LAYOUT_H

#include "architecture.h"

/*
 * The window lies in a hole of the kernel's half that has the same page tables
 * in every process. Each library has a domain of it, and the threads the one
 * after the last. It is mapped only on a CPU with JMPS; elsewhere its addresses
 * are just the names of entry points.
 */
#define UP_SAFE_WINDOW		0xffffff8000000000
#define UP_SAFE_DOMAIN_SIZE	(1 << SAFE_DOMAIN_SHIFT)

/* A thread's part of the window: a guard page, its stack, and its control block. */
#define UP_SAFE_THREAD_SIZE	0x4000
#define UP_SAFE_THREAD_STACK	0x1000
#define UP_SAFE_THREAD_BLOCK	0x3000
#define UP_SAFE_THREAD_IDS	0x3800
#define UP_SAFE_STACK_SIZE	(UP_SAFE_THREAD_BLOCK - UP_SAFE_THREAD_STACK)

/* What an entry point pushes: six registers, and the start of a struct up_safe_call. */
#define UP_SAFE_CALL_LIBRARY	8
#define UP_SAFE_CALL_SAVED	16
#define UP_SAFE_ENTRY_PUSHES	64

/* For hook_entry.S: UP_IOC_SAFE_CALL, and where a struct pt_regs has an ioctl's request. */
#define UP_SAFE_GATE_REQUEST	0xb949
#define UP_SAFE_REGS_SI		104

#define UP_SAFE_SYSCALLS	1024

/* No instruction in 64-bit mode, wherever a run of it is entered. */
#define UP_SAFE_FILLER		0x06

#endif
