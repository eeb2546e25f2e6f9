/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/*
 * For calling a safe library. The stubs that `underpass safecall build --header` writes use this.
 *
 * Errors are negative errno values, and errno itself means nothing. A link may be shared between
 * threads, and stays good in a forked child.
 */
#ifndef UNDERPASS_SAFECALL_H
#define UNDERPASS_SAFECALL_H

#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "underpass_safecall.h"

enum safecall_way {
	/* JMPS if the CPU has it, else the gate. safecall_find() settles it. */
	SAFECALL_BEST,
	/* An ioctl, which becomes a direct call where `underpass run` has translated the caller. */
	SAFECALL_GATE,
	/* The instruction, which the module traps on a CPU without it. */
	SAFECALL_JMPS,
};

struct safecall {
	int fd;
	enum safecall_way way;
};

/* -ENODEV without the module. UNDERPASS_SAFECALL_WAY may be "gate" or "jmps"; -EINVAL if neither. */
static inline int safecall_open(struct safecall *link)
{
	const char *way = getauxval(AT_SECURE) ? NULL : getenv("UNDERPASS_SAFECALL_WAY");

	link->fd = -1;
	if (!way || !*way)
		link->way = SAFECALL_BEST;
	else if (!strcmp(way, "gate"))
		link->way = SAFECALL_GATE;
	else if (!strcmp(way, "jmps"))
		link->way = SAFECALL_JMPS;
	else
		return -EINVAL;
	link->fd = open(UP_SAFE_DEVICE, O_RDONLY | O_CLOEXEC);
	if (link->fd < 0)
		return errno == ENOENT ? -ENODEV : -errno;
	return 0;
}

static inline void safecall_close(struct safecall *link)
{
	if (link->fd >= 0)
		close(link->fd);
	link->fd = -1;
}

static inline int safecall_find(struct safecall *link, const char *library, const char *entry,
				uint64_t *address)
{
	struct up_safe_find find;

	*address = 0;
	if (strlen(library) >= sizeof(find.library) || strlen(entry) >= sizeof(find.entry))
		return -ENAMETOOLONG;
	memset(&find, 0, sizeof(find));
	find.version = UP_SAFE_VERSION;
	strcpy(find.library, library);
	strcpy(find.entry, entry);
	if (ioctl(link->fd, UP_IOC_SAFE_FIND, &find))
		return -errno;
	if (link->way == SAFECALL_BEST)
		link->way = find.flags & UP_SAFE_NATIVE ? SAFECALL_JMPS : SAFECALL_GATE;
	*address = find.address;
	return 0;
}

/* Words for what opening a library, or a call to it, has returned. */
static inline const char *safecall_error(long error)
{
	switch (-error) {
	case ENODEV:
		return "the underpass module is not loaded";
	case ENOENT:
		return "the library is not loaded";
	case ENOSYS:
		return "the loaded library lacks an entry that this program needs";
	case EACCES:
		return "this user has no grant for the library";
	case EPROTO:
		return "this program was built for another version of the module";
	case ENOTRECOVERABLE:
		return "the library faulted; see the kernel's log";
	default:
		return strerror((int)-error);
	}
}

/* JMPS %rax */
#define SAFECALL_JMPS_RAX ".byte 0x0f, 0xb9, 0xf8"

static inline long safecall_jmps(uint64_t address, long a, long b, long c, long d)
{
	__asm__ volatile(SAFECALL_JMPS_RAX
			 : "+a"(address), "+D"(a), "+S"(b), "+d"(c), "+c"(d)
			 :
			 : "r8", "r9", "r10", "r11", "memory");
	return (long)address;
}

/* The constants are loaded in place, since each register that a loop keeps costs its trace. */
static inline long safecall_gate(int fd, uint64_t address, long a, long b, long c, long d)
{
	register long r10 __asm__("r10") = a;
	register long r8 __asm__("r8") = b;
	register long r9 __asm__("r9") = c;
	long status;

	__asm__ volatile("movl %[number], %%eax; movl %[request], %%esi; syscall"
			 : "=&a"(status), "+d"(address)
			 : [number] "i"(SYS_ioctl), [request] "i"(UP_IOC_SAFE_CALL), "D"(fd), "r"(r10),
			   "r"(r8), "r"(r9), "b"(d)
			 : "rcx", "rsi", "r11", "memory");
	return __builtin_expect(status, 0) ? status : (long)address;
}

/* Whatever is in the register already. */
static inline long safecall_unused(void)
{
	long value;

	__asm__ volatile("" : "=r"(value));
	return value;
}

#define SAFECALL_ARGUMENTS(count, a, b, c, d)                                 \
	(count) > 0 ? (a) : safecall_unused(), (count) > 1 ? (b) : safecall_unused(), \
	(count) > 2 ? (c) : safecall_unused(), (count) > 3 ? (d) : safecall_unused()

/* Calls an entry point with the first `count` of the arguments. */
static inline long safecall(const struct safecall *link, uint64_t address, int count, long a,
			    long b, long c, long d)
{
	if (link->way == SAFECALL_JMPS)
		return safecall_jmps(address, SAFECALL_ARGUMENTS(count, a, b, c, d));
	return safecall_gate(link->fd, address, SAFECALL_ARGUMENTS(count, a, b, c, d));
}

#endif
