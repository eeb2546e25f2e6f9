/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/*
 * The C library's calls, for the BPF build of <anycall/program.h>.
 *
 * The kernel's calls take only user memory. A __user pointer is passed as it is;
 * the program's own memory is copied through the scratch area, 4096 bytes at most.
 */
#ifndef ANYCALL_LIBC_H
#define ANYCALL_LIBC_H

#include <asm/stat.h>
#include <linux/fcntl.h>
#include <linux/stat.h>
#include <linux/time_types.h>

typedef long ssize_t;
typedef long off_t;
typedef int pid_t;
typedef unsigned int mode_t;
typedef unsigned int uid_t;
typedef unsigned int gid_t;

struct timespec {
	long tv_sec, tv_nsec;
};

enum { STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO };
enum { SEEK_SET, SEEK_CUR, SEEK_END };
enum { F_OK = 0, X_OK = 1, W_OK = 2, R_OK = 4 };
enum { CLOCK_REALTIME, CLOCK_MONOTONIC };
enum { DT_UNKNOWN, DT_FIFO, DT_CHR, DT_DIR = 4, DT_BLK = 6, DT_REG = 8, DT_LNK = 10, DT_SOCK = 12 };

/* Makes __builtin_object_size() of the parameter that of the caller's array. */
#define ANYCALL_SIZED_ const __attribute__((pass_object_size(1)))

ANYCALL_INLINE uint64_t anycall_slot_(int slot)
{
	return up_anycall_scratch() + slot * ANYCALL_SLOT_SIZE_;
}

/* How many bytes of a buffer a call may be given. */
ANYCALL_EITHER_ size_t anycall_room_(const void __user *buffer __attribute__((unused)), size_t size)
{
	return size;
}

ANYCALL_EITHER_ size_t anycall_room_(const void *ANYCALL_SIZED_ buffer, size_t size)
{
	return anycall_least_(size,
			      anycall_least_(__builtin_object_size(buffer, 1), ANYCALL_SLOT_SIZE_));
}

/* The address from which a call reads. If the copy fails, one that gives it EFAULT. */
ANYCALL_EITHER_ uint64_t anycall_input_(const void __user *input,
					size_t size __attribute__((unused)),
					int slot __attribute__((unused)))
{
	return (uint64_t)input;
}

ANYCALL_EITHER_ uint64_t anycall_input_(const void *input, size_t size, int slot)
{
	uint64_t address = anycall_slot_(slot), from;

	if (__builtin_constant_p(!input) && !input)
		return 0;
	if (size > ANYCALL_SLOT_SIZE_)
		return -1UL;
	from = anycall_source_(input, size, __builtin_object_size(input, 0));
	return up_anycall_move_user(address, size, from) ? -1UL : address;
}

ANYCALL_EITHER_ uint64_t anycall_path_(const char __user *path, int slot __attribute__((unused)))
{
	return (uint64_t)path;
}

/* A path that is too long fills its slot with no NUL, for which the call gives ENAMETOOLONG. */
ANYCALL_EITHER_ uint64_t anycall_path_(const char *path, int slot)
{
	uint64_t address = anycall_slot_(slot), from = anycall_address_(path);
	size_t length = up_anycall_length(from, ANYCALL_SLOT_SIZE_ - 1);

	return up_anycall_move_user(address, length + 1, from) ? -1UL : address;
}

/* The address to which a call writes. */
ANYCALL_EITHER_ uint64_t anycall_output_(void __user *output)
{
	return (uint64_t)output;
}

ANYCALL_EITHER_ uint64_t anycall_output_(void *output __attribute__((unused)))
{
	return anycall_slot_(1);
}

/* Brings back what a call wrote, and passes on its result. */
ANYCALL_EITHER_ long anycall_fetch_(void __user *output __attribute__((unused)),
				    size_t size __attribute__((unused)), long result)
{
	return anycall_result_(result);
}

ANYCALL_EITHER_ long anycall_fetch_(void *output, size_t size, long result)
{
	if (result < 0)
		return anycall_fail_(-result);
	return up_anycall_copy_in(output, size, anycall_slot_(1)) ? anycall_fail_(EFAULT) : result;
}

ANYCALL_EITHER_ long anycall_received_(void __user *buffer __attribute__((unused)),
				       size_t room __attribute__((unused)), long result)
{
	return anycall_result_(result);
}

/* The verifier learns that the count is within the buffer, so it can serve as an index. */
ANYCALL_EITHER_ long anycall_received_(void *buffer, size_t room, long result)
{
	struct anycall_window_ window;
	size_t count;

	if (result < 0)
		return anycall_fail_(-result);
	count = anycall_least_(result, room);
	window = anycall_window_(buffer, count, __builtin_object_size(buffer, 0));
	return up_anycall_move(window.base, window.end, window.offset, anycall_slot_(1)) ? -1 :
											   (long)count;
}

#define syscall(...) anycall_result_(anycall_syscall(__VA_ARGS__))

/* A call that fills an array, or one structure. The arguments name its address as at_. */
#define ANYCALL_FILL_SOME_(output, count, ...)                                                          \
	({                                                                                              \
		__auto_type output_ = (output);                                                         \
		uint64_t at_ = anycall_output_(output_);                                                \
		(int)anycall_fetch_(output_, (count) * sizeof(*output_), anycall_syscall(__VA_ARGS__)); \
	})
#define ANYCALL_FILL_(output, ...) ANYCALL_FILL_SOME_(output, 1, __VA_ARGS__)

/* A call that fills a buffer and returns a count. They name the buffer as at_ and room_. */
#define ANYCALL_RECEIVE_(buffer, size, ...)                  \
	({                                                   \
		__auto_type buffer_ = (buffer);              \
		size_t room_ = anycall_room_(buffer_, size); \
		uint64_t at_ = anycall_output_(buffer_);     \
		long count_ = anycall_syscall(__VA_ARGS__);  \
		anycall_received_(buffer_, room_, count_);   \
	})

#define ANYCALL_SEND_(buffer, size, ...)                          \
	({                                                        \
		__auto_type buffer_ = (buffer);                   \
		size_t room_ = anycall_room_(buffer_, size);      \
		uint64_t at_ = anycall_input_(buffer_, room_, 0); \
		syscall(__VA_ARGS__);                             \
	})

#define ANYCALL_FIRST_(first, ...) first
#define ANYCALL_SECOND_(first, second, ...) second
#define ANYCALL_INT_(...) ((int)syscall(__VA_ARGS__))

#define read(fd, buffer, size) ANYCALL_RECEIVE_(buffer, size, __NR_read, fd, at_, room_)
#define pread(fd, buffer, size, offset) \
	ANYCALL_RECEIVE_(buffer, size, __NR_pread64, fd, at_, room_, offset)
#define getdents64(fd, buffer, size) ANYCALL_RECEIVE_(buffer, size, __NR_getdents64, fd, at_, room_)
#define readlinkat(folder, path, buffer, size) \
	ANYCALL_RECEIVE_(buffer, size, __NR_readlinkat, folder, anycall_path_(path, 0), at_, room_)
#define readlink(path, buffer, size) readlinkat(AT_FDCWD, path, buffer, size)
#define getrandom(buffer, size, flags) \
	ANYCALL_RECEIVE_(buffer, size, __NR_getrandom, at_, room_, flags)

/* A program that has only the basic names lacks socket.h, and may define MSG_TRUNC itself. */
#define ANYCALL_MSG_TRUNC_ 0x20

/* With MSG_TRUNC the count may exceed the buffer. */
#define ANYCALL_RECV_(fd, buffer, size, flags, address_at, address_size_at)                       \
	({                                                                                        \
		__auto_type buffer_ = (buffer);                                                   \
		size_t room_ = anycall_room_(buffer_, size);                                      \
		int flags_ = (flags);                                                             \
		long count_ = anycall_syscall(__NR_recvfrom, fd, anycall_output_(buffer_), room_, \
					      flags_, address_at, address_size_at);               \
		long kept_ = anycall_received_(buffer_, room_, count_);                           \
		flags_ & ANYCALL_MSG_TRUNC_ && kept_ >= 0 ? count_ : kept_;                       \
	})

#define recv(fd, buffer, size, flags) ANYCALL_RECV_(fd, buffer, size, flags, 0, 0)

#define send(fd, buffer, size, flags) ANYCALL_SEND_(buffer, size, __NR_sendto, fd, at_, room_, flags)
#define write(fd, buffer, size) ANYCALL_SEND_(buffer, size, __NR_write, fd, at_, room_)
#define pwrite(fd, buffer, size, offset) \
	ANYCALL_SEND_(buffer, size, __NR_pwrite64, fd, at_, room_, offset)

#define fstat(fd, status) ANYCALL_FILL_(status, __NR_fstat, fd, at_)
#define fstatat(folder, path, status, flags) \
	ANYCALL_FILL_(status, __NR_newfstatat, folder, anycall_path_(path, 0), at_, flags)
#define stat(path, status) fstatat(AT_FDCWD, path, status, 0)
#define lstat(path, status) fstatat(AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW)
#define clock_gettime(clock, time) ANYCALL_FILL_(time, __NR_clock_gettime, clock, at_)

/* The mode may be left out. */
#define openat(folder, path, ...)                                                                 \
	ANYCALL_INT_(__NR_openat, folder, anycall_path_(path, 0), ANYCALL_FIRST_(__VA_ARGS__, 0), \
		     ANYCALL_SECOND_(__VA_ARGS__, 0, 0))
#define open(path, ...) openat(AT_FDCWD, path, __VA_ARGS__)
#define faccessat(folder, path, mode, flags) \
	ANYCALL_INT_(__NR_faccessat2, folder, anycall_path_(path, 0), mode, flags)
#define access(path, mode) ANYCALL_INT_(__NR_access, anycall_path_(path, 0), mode)
#define mkdirat(folder, path, mode) ANYCALL_INT_(__NR_mkdirat, folder, anycall_path_(path, 0), mode)
#define mkdir(path, mode) mkdirat(AT_FDCWD, path, mode)
#define unlinkat(folder, path, flags) \
	ANYCALL_INT_(__NR_unlinkat, folder, anycall_path_(path, 0), flags)
#define unlink(path) unlinkat(AT_FDCWD, path, 0)
#define rmdir(path) unlinkat(AT_FDCWD, path, AT_REMOVEDIR)
#define renameat(from_folder, from, to_folder, to)                                  \
	ANYCALL_INT_(__NR_renameat, from_folder, anycall_path_(from, 0), to_folder, \
		     anycall_path_(to, 1))
#define rename(from, to) renameat(AT_FDCWD, from, AT_FDCWD, to)
#define symlink(target, path) \
	ANYCALL_INT_(__NR_symlink, anycall_path_(target, 0), anycall_path_(path, 1))
#define link(target, path) ANYCALL_INT_(__NR_link, anycall_path_(target, 0), anycall_path_(path, 1))

#define close(fd) ANYCALL_INT_(__NR_close, fd)
#define dup(fd) ANYCALL_INT_(__NR_dup, fd)
#define dup2(from, to) ANYCALL_INT_(__NR_dup2, from, to)
#define lseek(fd, offset, whence) syscall(__NR_lseek, fd, offset, whence)
#define ftruncate(fd, size) ANYCALL_INT_(__NR_ftruncate, fd, size)
#define fchmod(fd, mode) ANYCALL_INT_(__NR_fchmod, fd, mode)
#define fchown(fd, user, group) ANYCALL_INT_(__NR_fchown, fd, user, group)
#define fsync(fd) ANYCALL_INT_(__NR_fsync, fd)
#define fdatasync(fd) ANYCALL_INT_(__NR_fdatasync, fd)
#define kill(process, signal) ANYCALL_INT_(__NR_kill, process, signal)
#define sched_yield() ANYCALL_INT_(__NR_sched_yield)

#define getpid() ((pid_t)anycall_syscall(__NR_getpid))
#define getppid() ((pid_t)anycall_syscall(__NR_getppid))
#define gettid() ((pid_t)anycall_syscall(__NR_gettid))
#define getuid() ((uid_t)anycall_syscall(__NR_getuid))
#define geteuid() ((uid_t)anycall_syscall(__NR_geteuid))
#define getgid() ((gid_t)anycall_syscall(__NR_getgid))
#define getegid() ((gid_t)anycall_syscall(__NR_getegid))

#endif
