// SPDX-License-Identifier: GPL-2.0
/* The inner calls that are not plain: refused, filtered, audited or interrupted. */
#include <linux/sched/signal.h>

#include "../core/call.h"
#include "run.h"

/* The calls that are permitted whatever their arguments. */
bool up_inner_plain[NR_syscalls] __ro_after_init;

static long refusal(const struct pt_regs *regs)
{
	/* It could start a second program inside this one. */
	return regs->orig_ax == __NR_bpf ? -EOPNOTSUPP : up_call_refusal(regs);
}

void __init up_inner_init(void)
{
	struct pt_regs call = {};

	for (; call.orig_ax < NR_syscalls; call.orig_ax++)
		up_inner_plain[call.orig_ax] = up_call_is_always_inner(call.orig_ax) && !refusal(&call);
}

static long make(struct pt_regs *regs)
{
	return up_call_make_nested(regs, READ_ONCE(current_thread_info()->syscall_work), refusal);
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
		if (!up_call_wants_restart(result) || run->refusal || task_sigpending(current))
			break;
		if (result == -ERESTART_RESTARTBLOCK)
			run->regs->orig_ax = __NR_restart_syscall;
		result = make(run->regs);
	}
	return up_call_wants_restart(result) ? -EINTR : result;
}

/* Makes the call that is in the run's registers. */
long up_inner_call(struct up_run *run)
{
	long error = run->refusal ?: refusal(run->regs);

	return up_inner_settle(run, error ?: make(run->regs));
}
