/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Makes one system call for the current task, as the entry code would. It is the
 * thread's own call if a chain makes it, and a nested one if an anycall program
 * or a safe function does.
 */
#ifndef UP_CORE_CALL_H
#define UP_CORE_CALL_H

#include <linux/nospec.h>
#include <uapi/linux/perf_event.h>
#include <asm/unistd.h>

#include "../uapi/underpass.h"
#include "private.h"

/* The entry work that up_call_make() does. Any other is for the entry code. */
#define UP_CALL_WORK (SYSCALL_WORK_SYSCALL_USER_DISPATCH | SYSCALL_WORK_SECCOMP | \
		      UP_CALL_OBSERVERS)

/* The part of it that calls for up_call_finish() after each call, though no thread flag says so. */
#define UP_CALL_OBSERVERS (SYSCALL_WORK_SYSCALL_AUDIT | SYSCALL_WORK_SYSCALL_TRACEPOINT)

/* The thread flags that call for up_call_finish(). KVM restores TSC_AUX in a return notifier. */
#define UP_CALL_EXIT_WORK (EXIT_TO_USER_MODE_WORK | _TIF_USER_RETURN_NOTIFY)

extern bool up_call_inner[NR_syscalls];

void up_call_init(void);

/* Whether the call, with these arguments, may be made from inside another entry. */
static inline bool up_call_is_inner(unsigned long nr, const struct pt_regs *regs)
{
	/* These can switch a hardware breakpoint on. */
	if (nr == __NR_ioctl && _IOC_TYPE(regs->si) == _IOC_TYPE(PERF_EVENT_IOC_ENABLE))
		return false;
	/* This one borrows the registers, and may take a signal before it returns. */
	if (nr == __NR_ioctl && (u32)regs->si == UP_IOC_ANYCALL_RUN)
		return false;
	return nr < NR_syscalls && up_call_inner[array_index_nospec(nr, NR_syscalls)];
}

/* Whether it may be, whatever its arguments. */
static inline bool up_call_is_always_inner(unsigned long nr)
{
	return nr != __NR_ioctl && up_call_is_inner(nr, NULL);
}

/* What ax holds during a call that each of the task's seccomp filters has let through. */
static inline unsigned long up_call_filtered(const struct task_struct *task)
{
	return LONG_MIN + atomic_read(&task->seccomp.filter_count);
}

/* Why a call that the thread did not make itself must not be made: 0, or minus an error. */
typedef long up_call_refusal_t(const struct pt_regs *regs);

long up_call_refusal(const struct pt_regs *regs);
bool up_call_raised_sigsys(const struct pt_regs *regs);
long up_call_make_nested(struct pt_regs *regs, unsigned long work, up_call_refusal_t *refusal);
void up_call_make_checked(struct pt_regs *regs);

/* Whether the call was interrupted, and leaves it to the signal code to say what follows. */
static inline bool up_call_wants_restart(long result)
{
	return result == -ERESTARTSYS || result == -ERESTARTNOINTR || result == -ERESTARTNOHAND ||
	       result == -ERESTART_RESTARTBLOCK;
}

/*
 * @regs are the task's own, as a syscall instruction leaves them, except that
 * ax need not be set. @nr is their orig_ax and is inner; @work is the task's
 * syscall_work. Does not return if seccomp kills the thread.
 */
static __always_inline void up_call_make(struct pt_regs *regs, unsigned int nr, unsigned long work)
{
	if (unlikely(work != SYSCALL_WORK_SYSCALL_USER_DISPATCH))
		up_call_make_checked(regs);
	else
		regs->ax = up_private(sys_call)(regs, nr);
}

void up_call_finish(struct pt_regs *regs);

#endif
