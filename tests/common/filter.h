/* Seccomp filters. */
#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>

#include "harness.h"

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define UNLESS_EQUAL_SKIP(value, count) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, count)
#define RETURN(verdict) BPF_STMT(BPF_RET | BPF_K, verdict)

/* The first argument that `filter_marked` looks for. */
#define MARK 0x5ecc

static inline int install_filter(struct sock_filter *filter, size_t length, int flags)
{
	int result;

	check(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
	result = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags,
			 &(struct sock_fprog){ length, filter });
	check(result >= 0);
	return result;
}

/* Gives getppid(MARK) the verdict, and allows all else. */
static inline int filter_marked(uint32_t verdict, int flags)
{
	struct sock_filter filter[] = {
		LOAD(nr),      UNLESS_EQUAL_SKIP(SYS_getppid, 3),
		LOAD(args[0]), UNLESS_EQUAL_SKIP(MARK, 1),
		RETURN(verdict), RETURN(SECCOMP_RET_ALLOW),
	};

	return install_filter(filter, COUNT(filter), flags);
}

extern const char after_marked_site[];

/* Makes a hot run of calls from one site and marks the last, whose result it returns. */
static ONE_COPY UNUSED long run_until_marked(void)
{
	long result = 0;

	for (long left = opaque(ROUNDS); left--;)
		asm volatile("syscall; after_marked_site:"
			     : "=a"(result)
			     : "a"(SYS_getppid), "D"(MARK + left)
			     : "rcx", "r11", "memory");
	return result;
}
