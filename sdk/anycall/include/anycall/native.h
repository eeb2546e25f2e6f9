/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/*
 * The primitives of <anycall/program.h> as ordinary code. A bad pointer that the
 * program copies or maps crashes it here, where the BPF build gets EFAULT.
 */
#ifndef ANYCALL_NATIVE_H
#define ANYCALL_NATIVE_H

#ifndef _GNU_SOURCE
#error "define _GNU_SOURCE, as `pkg-config --cflags anycall` does"
#endif

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/random.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#define __user
#define anycall_opaque(value) ((void)(value))
#define anycall_peek(pointer) (*(const char *)(pointer))
#define anycall_forget_(state) ((void)0)

/* With ANYCALL_MAIN, a program of struct anycall_words is an executable. */
#ifdef ANYCALL_MAIN
#define ANYCALL_MAIN_(name)                                                       \
	int main(int argc, char **argv)                                           \
	{                                                                         \
		struct anycall_words block = { .count = argc - 1 };               \
		int result;                                                       \
                                                                                  \
		if (block.count > ANYCALL_MAX_WORDS) {                            \
			fprintf(stderr, "at most %d words\n", ANYCALL_MAX_WORDS); \
			return 125;                                               \
		}                                                                 \
		/* As in the kernel, prints and writes come out in order. */      \
		setbuf(stdout, NULL);                                             \
		memcpy(block.words, argv + 1, block.count * sizeof(*argv));       \
		result = name(&block);                                            \
		return result < 0 || result > 255 ? 255 : result;                 \
	}
#else
#define ANYCALL_MAIN_(name)
#endif

#define ANYCALL_PROGRAM(name, type, arguments) \
	int name(type *);                      \
	ANYCALL_MAIN_(name)                    \
	int name(type *arguments __attribute__((unused)))

ANYCALL_INLINE long anycall_syscall_(long number, long a, long b, long c, long d, long e, long f)
{
	int before = errno;
	long result = syscall(number, a, b, c, d, e, f);

	if (result == -1)
		result = -errno;
	errno = before;
	return result;
}

#define ANYCALL_SEVEN_(number, a, b, c, d, e, f, ...) \
	anycall_syscall_(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))
#define anycall_syscall(...) ANYCALL_SEVEN_(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)

/* Here a handler has run already. */
ANYCALL_INLINE bool anycall_signal_pending(void)
{
	return false;
}

ANYCALL_INLINE void *anycall_scratch(void)
{
	static _Thread_local uint64_t scratch[ANYCALL_SCRATCH_SIZE / sizeof(uint64_t)];

	return scratch;
}

ANYCALL_INLINE int anycall_copy_from_user(void *to, const void *from, size_t size)
{
	memcpy(to, from, size);
	return 0;
}

ANYCALL_INLINE int anycall_copy_to_user(void *to, const void *from, size_t size)
{
	memcpy(to, from, size);
	return 0;
}

ANYCALL_INLINE long anycall_string_length(const char *string, size_t limit)
{
	return strnlen(string, limit);
}

ANYCALL_INLINE long anycall_string_from_user(char *to, const char *from, size_t size)
{
	size_t length = strnlen(from, size);

	memset(to, 0, size);
	if (length == size) {
		errno = ENAMETOOLONG;
		return -1;
	}
	memcpy(to, from, length);
	return length;
}

struct anycall_mapping {
	const void *address;
};

ANYCALL_INLINE const void *anycall_map_readonly(struct anycall_mapping *mapping,
						const void *address, size_t size)
{
	if (!address || !size) {
		errno = size ? EFAULT : EINVAL;
		return NULL;
	}
	return mapping->address = address;
}

ANYCALL_INLINE void *anycall_map(struct anycall_mapping *mapping, void *address, size_t size)
{
	return (void *)anycall_map_readonly(mapping, address, size);
}

ANYCALL_INLINE void anycall_unmap(struct anycall_mapping *mapping)
{
	mapping->address = NULL;
}

#define ANYCALL_STEP(name, ...) static inline int name(__VA_ARGS__)

#define anycall_loop(count, name, state, fixed)                            \
	({                                                                 \
		uint64_t count_ = (count);                                 \
		void *state_ = (state), *fixed_ = (void *)(fixed);         \
		long steps_ = count_ > ANYCALL_MAX_STEPS ? -E2BIG : 0;     \
                                                                           \
		while ((uint64_t)steps_ < count_ && steps_ >= 0 &&         \
		       !name(steps_++, state_, fixed_))                    \
			;                                                  \
		steps_;                                                    \
	})

#endif
