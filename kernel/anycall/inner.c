// SPDX-License-Identifier: GPL-2.0
/* The inner calls that are not plain: refused, filtered, audited or interrupted. */
#include <linux/sched/signal.h>

#include "../core/call.h"
#include "run.h"

/* The calls that are permitted whatever their arguments. */
bool up_inner_plain[NR_syscalls] __ro_after_init;

static bool permitted(unsigned long nr, const struct pt_regs *regs)
{
	/* Either could start a second program inside this one. */
	if (nr == __NR_bpf || (nr == __NR_ioctl && _IOC_TYPE(regs->si) == UP_IOC_MAGIC))
		return false;
	return up_call_is_inner(nr, regs);
}

void __init up_inner_init(void)
{
	static const struct pt_regs any __initconst;
	unsigned int nr;

	for (nr = 0; nr < NR_syscalls; nr++)
		up_inner_plain[nr] = up_call_ignores_arguments(nr) && permitted(nr, &any);
}

static long refusal(const struct pt_regs *regs)
{
	if (regs->orig_ax >= NR_syscalls)
		return -ENOSYS;
	return permitted(regs->orig_ax, regs) ? 0 : -EOPNOTSUPP;
}

/* Does not return if seccomp kills the thread. */
static long make(struct pt_regs *regs)
{
	unsigned long nr = regs->orig_ax;
	long result;

	regs->ax = -ENOSYS;
	if (test_syscall_work(SECCOMP)) {
		if (up_private(__secure_computing)(NULL) == -1) {
			/* SECCOMP_RET_TRAP leaves the call's number where a result would be. */
			if (regs->ax == nr && sigismember(&current->pending.signal, SIGSYS))
				return -ENOSYS;
			return regs->ax;
		}
		/* For SECCOMP_RET_TRACE, a tracer may have put any other call in its place. */
		result = regs->orig_ax == nr && nr == __NR_restart_syscall ? 0 : refusal(regs);
		if (result)
			return result;
		nr = regs->orig_ax;
	}
	if (audit_context())
		up_private(__audit_syscall_entry)(nr, regs->di, regs->si, regs->dx, regs->r10);
	result = up_private(x64_sys_call)(regs, array_index_nospec(nr, NR_syscalls));
	if (audit_context())
		up_private(__audit_syscall_exit)(!IS_ERR_VALUE(result), result);
	return result;
}

static bool wants_restart(long result)
{
	return result == -ERESTARTSYS || result == -ERESTARTNOINTR || result == -ERESTARTNOHAND ||
	       result == -ERESTART_RESTARTBLOCK;
}

/*
 * An interrupted ppoll() or the like leaves its temporary mask for the signal to
 * be delivered under. That happens after the run, so no call may come between.
 */
static void settle_mask(struct up_run *run)
{
	if (!test_restore_sigmask())
		return;
	if (task_sigpending(current)) {
		up_run_refuse_calls(run, -EINTR);
	} else {
		clear_restore_sigmask();
		sigprocmask(SIG_SETMASK, &current->saved_sigmask, NULL);
	}
}

/* Does what is due after a call, and makes it again if only task work interrupted it. */
long up_inner_settle(struct up_run *run, long result)
{
	while (up_run_is_behind()) {
		up_run_catch_up(run);
		settle_mask(run);
		if (!wants_restart(result) || run->refusal || task_sigpending(current))
			break;
		if (result == -ERESTART_RESTARTBLOCK)
			run->regs->orig_ax = __NR_restart_syscall;
		result = make(run->regs);
	}
	return wants_restart(result) ? -EINTR : result;
}

/* Makes the call that is in the run's registers. */
long up_inner_call(struct up_run *run)
{
	long error = run->refusal ?: refusal(run->regs);

	return up_inner_settle(run, error ?: make(run->regs));
}
