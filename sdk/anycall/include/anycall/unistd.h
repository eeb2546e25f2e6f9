/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* The limits and the calls that the BPF build of <anycall/program.h> has beyond the basic ones of libc.h. */
#ifndef ANYCALL_UNISTD_H
#define ANYCALL_UNISTD_H

#include <limits.h>

#include <linux/limits.h>

typedef long time_t;

#define statx(folder, path, flags, mask, status) \
	ANYCALL_FILL_(status, __NR_statx, folder, anycall_path_(path, 0), flags, mask, at_)
#define pipe2(fds, flags) ANYCALL_FILL_SOME_(fds, 2, __NR_pipe2, at_, flags)
#define pipe(fds) pipe2(fds, 0)

ANYCALL_INLINE time_t anycall_time_(time_t *copy)
{
	time_t now = anycall_syscall(__NR_time);

	if (copy)
		*copy = now;
	return now;
}

#define time(copy) anycall_time_(copy)

ANYCALL_INLINE int usleep(unsigned int microseconds)
{
	struct timespec pause = { microseconds / 1000000, microseconds % 1000000 * 1000 };

	return syscall(__NR_nanosleep, anycall_input_(&pause, sizeof(pause), 0));
}

#define sendfile(to, from, offset, size)                                                                \
	({                                                                                              \
		__typeof__(ANYCALL_BY_KIND_(offset, (off_t __user *)0, (off_t *)0)) offset_ = (offset); \
		uint64_t at_ = offset_ ? anycall_input_(offset_, sizeof(off_t), 1) : 0;                 \
		long sent_ = anycall_syscall(__NR_sendfile, to, from, at_, size);                       \
		offset_ ? anycall_fetch_(offset_, sizeof(off_t), sent_) : anycall_result_(sent_);       \
	})

/* Its argument may be left out, and is a number or a __user pointer. */
#define fcntl(fd, ...) \
	ANYCALL_INT_(__NR_fcntl, fd, ANYCALL_FIRST_(__VA_ARGS__, 0), ANYCALL_SECOND_(__VA_ARGS__, 0, 0))

#endif
