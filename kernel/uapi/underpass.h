/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
/*
 * The protocol between underpass.ko and its supervisor.
 *
 * Each open of /dev/underpass, which needs CAP_SYS_ADMIN, is one session. The
 * supervisor configures it, and a child enrols itself before it executes the
 * program; or the supervisor names running processes, or a cgroup. From then on
 * the module counts calls per site and asks questions: read(2) yields one
 * struct up_event each. A site asks nothing more until its question is answered
 * with UP_IOC_INSTALL or UP_IOC_DECIDE. Closing the session returns every
 * thread to native execution. While it follows no thread, it polls as POLLPRI.
 *
 * Fields named "reserved" must be zero. A refused ioctl changes nothing.
 */
#ifndef _UAPI_UNDERPASS_H
#define _UAPI_UNDERPASS_H

#include <linux/ioctl.h>
#include <linux/types.h>

#define UP_ABI_VERSION		1

/* Limits. Past any of them the program runs natively. */
#define UP_MAX_CODE		(256 * 1024)	/* bytes in a trace */
#define UP_MAX_POINTS		16384		/* points in a trace */
#define UP_MAX_SITES		512		/* sites in a process */
#define UP_MAX_TRACES		128		/* traces in a process */
#define UP_MAX_MAPPINGS		64		/* code mappings in a process */
#define UP_MAX_EVENTS		1024		/* unread questions in a session */
#define UP_MAX_CHAIN		4093		/* calls in a chain */

/*
 * A run executes at most UP_BUDGET instructions that loops and rep prefixes
 * have paid for, UP_MAX_DEPTH that nothing has paid for, and UP_MAX_LANDING
 * between a fault and the epilogue.
 */
#define UP_BUDGET		25000
#define UP_MAX_DEPTH		24900
#define UP_MAX_LANDING		16

/*
 * Traces
 *
 * A trace starts at its first byte with the user's registers and flags, except
 * for the stack pointer: %rsp addresses the slots below. It ends by running off
 * its last byte. Its epilogue moves borrowed registers back. A fault resumes
 * there, or at its point's landing, which can make the user's flags first.
 * A signal can end a trace in the same way before any access that is not to a slot.
 * docs/translator.md shows the guard sequences.
 */
#define UP_SLOT_EXIT		0	/* movl $n: leave at point n - 1 */
#define UP_SLOT_TARGET		8	/* the target that was not known */
#define UP_SLOT_SPILL		16	/* four slots for borrowed registers */
#define UP_SLOT_SP		48	/* the user's stack pointer, in and out */
#define UP_SLOT_FS		56	/* read-only: the %fs base, below 2^47 */
#define UP_SLOT_BUDGET		64	/* counts up, and is spent at 2^47 */
#define UP_SLOT_LOW		72	/* read-only: bits 0 to 46 */
#define UP_SLOT_HIGH		80	/* read-only: bits 47 to 63 */
#define UP_SLOT_FLAGS		88	/* read-only: the flags that the run began with */
#define UP_SLOTS_SIZE		96

/*
 * A trace whose paths leave some of %r8 to %r15 alone can borrow those for
 * nothing. It says so by opening with these bytes, a nop, followed by two masks
 * of one byte in which bit n stands for register 8 + n, a byte of options and a
 * zero byte. The user's values of the registers in the first mask are neither
 * passed in nor taken back. One of them may be in the second mask too, and then
 * carries the stack pointer in and out in place of UP_SLOT_SP, which is then spare.
 */
#define UP_BORROW_OPCODE	0x25041f0f
#define UP_BORROW_SIZE		8
/* An option: the user's flags come only in UP_SLOT_FLAGS, and not in the CPU. */
#define UP_BORROW_FLAGS		1

#define UP_ADDRESS_BITS		47
/* The lowest displacement from a masked register. */
#define UP_MIN_DISPLACEMENT	(-0x100000)
/* Stands for the probe: one readable byte, followed by UP_PROBE_HOLE that fault. */
#define UP_PROBE_DISPLACEMENT	(-0x7f000000)
#define UP_PROBE_HOLE		0x20000

/* Why a trace left for user space. */
enum up_exit {
	UP_EXIT_UNKNOWN_TARGET,
	UP_EXIT_UNSUPPORTED,
	UP_EXIT_FAULT,
	UP_EXIT_SIGNAL,
	UP_EXIT_BUDGET,
	UP_EXIT_KINDS,
};

/* The kind of a point that is no exit: the trace has reached a system call. */
#define UP_POINT_CALL		0x100

/*
 * A place where a trace can end. Points are sorted by offset, and the first is
 * at offset 0. A fault ends at the last point that starts at or before it.
 */
struct up_point {
	__u64 ip;		/* where the program goes on; for a call, after it */
	__u32 offset;
	__s32 sp_delta;		/* added to the stack pointer; 0 for a call */
	__u32 ask_at;		/* ask at this many exits; 0 never */
	__u16 kind;		/* enum up_exit, or UP_POINT_CALL */
	__u16 x87_opcode;	/* of an x87 original; for a call, its likeliest number */
	__u32 landing;		/* a fault resumes this many bytes before the epilogue */
	__u32 reserved;
};

/* A point asks again each time its exits have doubled, or grown by this many. */
#define UP_MAX_ASK_GAP		4096

/* The same layout as the kernel's struct pt_regs. */
struct up_regs {
	__u64 r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di;
	__u64 orig_ax, ip, cs, flags, sp, ss;
};

/*
 * Sampling
 *
 * A thread that makes coarse_calls within coarse_ns is sampled for a window of
 * window_calls. A site is hot when hot_calls of its calls in one window are
 * followed by another within near_ns. After a window in which it bypassed
 * fewer than keep_percent calls per 100 entries, the thread rests unhooked for
 * rest_ms, doubled each time up to max_rest_ms.
 */
#define UP_CONFIG_HOLD		1	/* a thread waits for each answer */
#define UP_CONFIG_ANNOUNCE	2	/* ask UP_EVENT_NEW */
#define UP_CONFIG_GREET		UP_CONFIG_ANNOUNCE	/* its older name */

struct up_config {
	__u32 version;		/* UP_ABI_VERSION */
	__u32 flags;
	__u32 coarse_calls;	/* 0: no coarse stage */
	__u32 window_calls;
	__u32 hot_calls;
	__u32 keep_percent;
	__u32 rest_ms;
	__u32 max_rest_ms;
	__u64 coarse_ns;
	__u64 near_ns;		/* at most UP_MAX_NEAR_NS */
};

#define UP_MAX_NEAR_NS		(1ULL << 44)

struct up_counts {
	__u64 bypassed;		/* runs that ended in a call */
	__u64 exits[UP_EXIT_KINDS];
};

/*
 * Timed samples since the last answer: of the gap to the next call while the
 * site has no trace, and of the trace's runs while it has one.
 */
struct up_samples {
	__u32 count;
	__u32 near;		/* those within near_ns */
	__u64 near_ns;		/* and their sum */
};

enum up_event_kind {
	UP_EVENT_HOT,		/* the site is hot; regs are those after its call */
	UP_EVENT_EXIT,		/* a point reached its ask_at; regs are the exit's */
	UP_EVENT_REVIEW,	/* the site's trace has review_samples samples */
	UP_EVENT_GONE,		/* the process ended; answer with UP_IOC_FORGET */
	UP_EVENT_NEW,		/* a site's first calls; see UP_DECIDE_KNOWN */
};

#define UP_EVENT_STACK		2048

struct up_event {
	__u32 kind;
	__u32 process;		/* names one address space within the session */
	__u32 pid;		/* in the supervisor's namespace, or 0 */
	__u32 point;
	__u64 generation;	/* grows when code goes stale and traces are dropped */
	__u64 site;		/* the address after the system-call instruction */
	__u64 target;
	__u64 fs_base;
	__u32 nr;		/* the call that made the site hot */
	__u32 stack_size;
	struct up_counts counts;
	struct up_samples samples;
	struct up_regs regs;
	__u8 stack[UP_EVENT_STACK];	/* from regs.sp upwards */
};

/* Why a page's code cannot be translated. */
enum up_page {
	UP_PAGE_OK,
	UP_PAGE_ABSENT,
	UP_PAGE_NOT_EXECUTABLE,
	UP_PAGE_WRITABLE,
	UP_PAGE_ANONYMOUS,
	UP_PAGE_MODIFIED,
	UP_PAGE_FILE_WRITABLE,
	UP_PAGE_TOO_MANY,
};

#define UP_PAGE_SIZE		4096
/*
 * Read the page as code: any later change to it advances the generation.
 * Without this flag only a resident page is read, so the program cannot tell.
 */
#define UP_READ_CODE		1
/*
 * A page that the process or its file system withholds for this long is absent.
 * Until that page comes, so is any other of the process that needs a wait.
 */
#define UP_READ_WAIT_MS		1000

struct up_read {
	__u32 process;
	__u32 flags;
	__u64 address;		/* of a page */
	__u64 buffer;		/* UP_PAGE_SIZE bytes */
	__u32 status;		/* out: enum up_page */
	__u32 reserved;
};

#define UP_REASON_SIZE		96

/*
 * Fails with EINVAL for a trace that is malformed or breaks a rule, E2BIG and
 * ENOSPC at a limit, and ESTALE when the generation has moved on. Each comes
 * with a reason.
 */
struct up_install {
	__u32 process;
	__u32 review_samples;	/* 0: never review */
	__u64 generation;	/* from before the code was read */
	__u64 site;
	__u64 code;
	__u64 points;
	__u32 code_size;
	__u32 point_count;
	__u32 epilogue;		/* offset */
	__u32 refused_at;	/* out: offset */
	char reason[UP_REASON_SIZE];	/* out */
};

#define UP_DECIDE_DROP		1	/* withdraw the site's trace */
#define UP_DECIDE_ADD		2	/* the process need not have used the site yet */
#define UP_DECIDE_KNOWN		4	/* the process asks UP_EVENT_NEW no more */
#define UP_DECIDE_LINK		8	/* a busy link of the site asks, whatever its ask_at */

struct up_decide {
	__u32 process;
	__u32 flags;
	__u64 site;
	__u32 review_samples;
	__u32 skip_calls;	/* sample the site again after this many */
};

struct up_site_counts {
	__u32 process;
	__u32 reserved;
	__u64 site;
	struct up_counts counts;	/* out */
};

/* Why a thread was kept native at a call. */
enum up_decline {
	UP_DECLINE_TRACED,
	UP_DECLINE_SYSCALL_TRACING,
	UP_DECLINE_FLAGS,
	UP_DECLINE_BREAKPOINT,
	UP_DECLINE_TSC,
	UP_DECLINE_VIRTUAL_TIMER,	/* a timer or sampler that would not count a trace */
	UP_DECLINE_RSEQ_FENCE,		/* never counted */
	UP_DECLINE_SHADOW_STACK,
	UP_DECLINE_SEGMENT_BASE,
	UP_DECLINE_OWN_DISPATCH,
	UP_DECLINE_COMPAT,
	UP_DECLINE_KINDS,
};

struct up_totals {
	__u64 entered;		/* calls that came from user space */
	__u64 first_bypassed;	/* the number of that call, from 1; 0 if none */
	__u64 invalidations;
	__u64 declined[UP_DECLINE_KINDS];
	struct up_counts counts;
	__u64 threads;		/* those that the session follows now */
};

#define UP_MAX_CGROUP_PATH	1024

struct up_cgroup {
	/* From the root of the unified hierarchy, such as "/a/b" or "/". It need not exist. */
	__u64 path;		/* the address of a string of fewer than UP_MAX_CGROUP_PATH bytes */
};

struct up_info {
	__u32 version;		/* UP_ABI_VERSION */
	__u32 off;		/* 1 between UP_IOC_OFF and UP_IOC_ON */
	__u64 arena_size;
	__u64 arena_used;
};

#define UP_MAX_GRANTS		32

/*
 * Who, beside an administrator, may use a program or a library. The ids are
 * those of the initial user namespace. Entries past the counts must be zero.
 */
struct up_grants {
	__u32 user_count;
	__u32 group_count;
	__u32 users[UP_MAX_GRANTS];
	__u32 groups[UP_MAX_GRANTS];
};

#define UP_NAME_SIZE		64	/* of a program or a library, with its NUL */

#define UP_GRANTS_SET		0	/* these, and no others */
#define UP_GRANTS_ADD		1	/* E2BIG past UP_MAX_GRANTS */
#define UP_GRANTS_REMOVE	2	/* ENODATA if one of them has no grant */

/* Changes the grants of what is loaded. ENOENT for no such name. An error changes nothing. */
struct up_regrant {
	char name[UP_NAME_SIZE];
	__u32 how;
	__u32 reserved;
	struct up_grants grants;
};

/* Numbers below 0x20 are bypass's, those from 0x20 anycall's, and those from 0x40 safecall's. */
#define UP_IOC_MAGIC		0xb9

#define UP_IOC_INFO		_IOR(UP_IOC_MAGIC, 0, struct up_info)
/* Once, before UP_IOC_ENROL. EPROTO for another version. */
#define UP_IOC_CONFIGURE	_IOW(UP_IOC_MAGIC, 1, struct up_config)
/* Follow the calling thread from its next exec, with its threads and children. */
#define UP_IOC_ENROL		_IO(UP_IOC_MAGIC, 2)
#define UP_IOC_READ		_IOWR(UP_IOC_MAGIC, 3, struct up_read)
#define UP_IOC_INSTALL		_IOWR(UP_IOC_MAGIC, 4, struct up_install)
#define UP_IOC_DECIDE		_IOW(UP_IOC_MAGIC, 5, struct up_decide)
#define UP_IOC_SITE		_IOWR(UP_IOC_MAGIC, 6, struct up_site_counts)
#define UP_IOC_TOTALS		_IOR(UP_IOC_MAGIC, 7, struct up_totals)
/* Free a process that is gone, and the counts of its sites. */
#define UP_IOC_FORGET		_IOW(UP_IOC_MAGIC, 8, __u32)
/*
 * Follow the threads of the process that a pidfd names, and what they start from
 * now on. None is interrupted: each is hooked when it next leaves the kernel.
 * EBUSY if another session has it, and EOPNOTSUPP for a kernel thread. After a
 * failure some of the threads may be followed.
 */
#define UP_IOC_ATTACH		_IOW(UP_IOC_MAGIC, 9, __s32)
/*
 * Follow every thread while it is in the cgroup or below it, except the caller's
 * own and those that a session has by enrolment or UP_IOC_ATTACH. Where watched
 * cgroups nest, the inner one wins. EBUSY if the path is watched or the session
 * has one, and EXDEV from within a cgroup namespace.
 */
#define UP_IOC_WATCH		_IOW(UP_IOC_MAGIC, 10, struct up_cgroup)
/*
 * Stop every configured session, and return once no trace is running. Until
 * UP_IOC_ON none can be configured. A stopped session polls as hung up and keeps
 * its totals. Reading from it, or giving it threads, fails with ESHUTDOWN.
 * These two keep their numbers in every version.
 */
#define UP_IOC_OFF		_IO(UP_IOC_MAGIC, 11)
#define UP_IOC_ON		_IO(UP_IOC_MAGIC, 12)
/*
 * Returns a new descriptor, with close-on-exec set. Its last close stops the
 * session if that is configured, even while a request on the session is blocked.
 */
#define UP_IOC_LEASE		_IO(UP_IOC_MAGIC, 0x1f)

#include "bypass_learning.h"
#include "safecall_control.h"
#include "underpass_anycall.h"

#endif /* _UAPI_UNDERPASS_H */
