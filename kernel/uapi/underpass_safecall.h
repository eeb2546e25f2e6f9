/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
/*
 * Safe functions: how a process calls one, and what one can ask of the module.
 *
 * An entry point is named by its address, which UP_IOC_SAFE_FIND gives. A call
 * takes four words and returns one, and is made in either of two ways:
 *
 *	JMPS	the address in any of the first eight registers; arguments in
 *		%rdi, %rsi, %rdx and %rcx; the result in %rax; destroys what
 *		a C function may
 *	gate	ioctl(fd, UP_IOC_SAFE_CALL, address) by the syscall instruction,
 *		with arguments in %r10, %r8, %r9 and %rbx; if that returns 0,
 *		the result is in %rdx, since an ioctl's own has only 32 bits
 *
 * The result is the function's, or else:
 *
 *	-ENOENT			the library has been unloaded
 *	-EACCES			the caller has no grant
 *	-EINVAL			no entry point; JMPS raises SIGSEGV instead
 *	-ENOSYS			an unused entry point
 *	-ENOTRECOVERABLE	the function faulted
 *	-ENOMEM
 */
#ifndef _UAPI_UNDERPASS_SAFECALL_H
#define _UAPI_UNDERPASS_SAFECALL_H

#define UP_SAFE_VERSION		1
#define UP_SAFE_DEVICE		"/dev/underpass-safecall"

#define UP_SAFE_NAME_SIZE	64		/* with its NUL */
#define UP_SAFE_ARGUMENTS	4
#define UP_SAFE_MAX_DEPTH	4		/* calls within calls, with the first */
#define UP_SAFE_MAX_COPY	0x10000000	/* bytes */
#define UP_SAFE_MAX_RANDOM	4096		/* bytes in one request */

/*
 * Safe code reaches the module by calling the page before its own first byte,
 * as long runtime(int service, long a, long b, long c). It leaves %r15 alone,
 * which points at a 32-bit count of the locks that this call holds.
 */
#define UP_SAFE_USER		0	/* the caller's effective user id */
#define UP_SAFE_GROUP		1	/* its effective group id */
#define UP_SAFE_PROCESS		2	/* its process id */
#define UP_SAFE_IN_GROUP	3	/* group */
#define UP_SAFE_READ		4	/* safe buffer, caller's buffer, size */
#define UP_SAFE_WRITE		5	/* caller's buffer, safe buffer, size */
#define UP_SAFE_WAIT		6	/* 32-bit word, value: sleeps while they are equal */
#define UP_SAFE_WAKE		7	/* makes the library's sleepers look again */
#define UP_SAFE_FIND		8	/* library's name, entry's name, place for the address */
#define UP_SAFE_CALL		9	/* address, array of four arguments */
#define UP_SAFE_SYSCALL		10	/* number, array of six arguments */
#define UP_SAFE_CLOCK		11	/* nanoseconds: 0 for those since 1970, 1 since the boot */
#define UP_SAFE_RANDOM		12	/* safe buffer, size */

#ifndef __ASSEMBLY__

#include <linux/ioctl.h>
#include <linux/types.h>

/* This CPU has JMPS. Elsewhere it works too, but by a trap. */
#define UP_SAFE_NATIVE		1

struct up_safe_find {
	__u32 version;		/* UP_SAFE_VERSION */
	__u32 flags;		/* out */
	__u64 address;		/* out */
	char library[UP_SAFE_NAME_SIZE];
	char entry[UP_SAFE_NAME_SIZE];
};

/* ENOENT for no such library, ENOSYS for no such entry, EACCES, or EPROTO for another version. */
#define UP_IOC_SAFE_FIND	_IOWR(0xb9, 0x48, struct up_safe_find)
#define UP_IOC_SAFE_CALL	_IO(0xb9, 0x49)

#endif
#endif /* _UAPI_UNDERPASS_SAFECALL_H */
