// SPDX-License-Identifier: GPL-2.0
/* The steps of a call, in the entry code's order: seccomp, the tracepoint, audit, and the handler. */
#include <linux/sched/signal.h>

#include "call.h"
#include "filter.h"

bool up_call_inner[NR_syscalls] __ro_after_init;
static bool known_outer[NR_syscalls] __ro_after_init;

void __init up_call_init(void)
{
	static const unsigned short inner[] __initconst = {
#include "inner_calls.inc"
	};
	static const unsigned short outer[] __initconst = {
#include "outer_calls.inc"
	};
	unsigned int i;

	for (i = 0; i < ARRAY_SIZE(inner); i++)
		up_call_inner[inner[i]] = true;
	for (i = 0; i < ARRAY_SIZE(outer); i++)
		known_outer[outer[i]] = true;
}

/* Returns whether the call is to be made. Does not return if seccomp kills the thread. */
static __always_inline bool filter(struct pt_regs *regs, unsigned long work)
{
	unsigned long sleeps = current->nvcsw;
	bool allowed;

	/* What the entry code leaves there, for a filter that skips the call. */
	regs->ax = -ENOSYS;
	if (!(work & SYSCALL_WORK_SECCOMP) || up_filter_always_allows(regs->orig_ax))
		return true;
	allowed = up_seccomp_permits(up_private(seccomp));
	/*
	 * It may have stopped for a tracer, which can change any register and be
	 * gone again. Asking for exit work makes our caller look at them afresh.
	 */
	if (current->nvcsw != sleeps)
		set_thread_flag(TIF_NOTIFY_RESUME);
	return allowed;
}

/* Opens the call's audit record, and runs its handler with @ax in that register. */
static __always_inline void dispatch(struct pt_regs *regs, unsigned long ax)
{
	/* A tracer may have changed it, for SECCOMP_RET_TRACE or at the tracepoint. */
	unsigned int nr = syscall_get_nr(current, regs);

	if (audit_context())
		up_private(__audit_syscall_entry)(nr, regs->di, regs->si, regs->dx, regs->r10);
	if (nr < NR_syscalls) {
		regs->ax = ax;
		regs->ax = up_private(sys_call)(regs, array_index_nospec(nr, NR_syscalls));
	}
}

static void trace_entry(struct pt_regs *regs)
{
	unsigned long nr = regs->orig_ax;

	up_fire_entry(up_private(trace_entry), regs, syscall_get_nr(current, regs));
	/* A probe has put another call in this one's place, so our caller has to look afresh. */
	if (regs->orig_ax != nr)
		set_thread_flag(TIF_NOTIFY_RESUME);
}

/*
 * Makes the thread's own call. Its exit work closes the audit record, fires the other
 * tracepoint and takes any SIGSYS.
 */
void up_call_make_checked(struct pt_regs *regs)
{
	unsigned long work = READ_ONCE(current_thread_info()->syscall_work);
	unsigned long filtered = up_call_filtered(current);

	if (!filter(regs, work))
		return;
	if (work & SYSCALL_WORK_SYSCALL_TRACEPOINT)
		trace_entry(regs);
	dispatch(regs, filtered);
}

/* The calls that nothing may nest. One that is on neither list counts as unknown. */
long up_call_refusal(const struct pt_regs *regs)
{
	unsigned long nr = regs->orig_ax;

	/* The module's own requests could lead back here, without limit. */
	if (nr == __NR_ioctl && _IOC_TYPE(regs->si) == UP_IOC_MAGIC)
		return -EOPNOTSUPP;
	if (up_call_is_inner(nr, regs))
		return 0;
	if (nr >= NR_syscalls)
		return -ENOSYS;
	nr = array_index_nospec(nr, NR_syscalls);
	return up_call_inner[nr] || known_outer[nr] ? -EOPNOTSUPP : -ENOSYS;
}

/* A filter that raises SIGSYS leaves the call's number where a result would be. */
bool up_call_raised_sigsys(const struct pt_regs *regs)
{
	return test_syscall_work(SECCOMP) && regs->ax == regs->orig_ax &&
	       sigismember(&current->pending.signal, SIGSYS);
}

/* The kernel marks a thread that a filter has condemned, and warns if it makes another call. */
static bool is_condemned(void)
{
	return current->seccomp.mode > SECCOMP_MODE_FILTER;
}

/*
 * Makes the call in @regs, which are the task's own, and returns its result. No
 * exit work follows a nested call, so its audit record is closed here.
 *
 * @work is the task's syscall_work. If it has seccomp, this may never return,
 * and @refusal judges any other call that a tracer puts in this one's place.
 */
long up_call_make_nested(struct pt_regs *regs, unsigned long work, up_call_refusal_t *refusal)
{
	unsigned long nr = regs->orig_ax, command = regs->si;

	if (unlikely(is_condemned()))
		return -ENOSYS;
	if (!filter(regs, work))
		return up_call_raised_sigsys(regs) ? -ENOSYS : regs->ax;
	if (unlikely(regs->orig_ax != nr || regs->si != command)) {
		long error = refusal(regs);

		if (error)
			return error;
	}
	dispatch(regs, -ENOSYS);
	if (audit_context())
		up_private(__audit_syscall_exit)(is_syscall_success(regs), regs->ax);
	return regs->ax;
}

#ifdef UP_HAS_EXIT_WORK
static void do_exit_work(struct pt_regs *regs)
{
	up_private(exit_work)(regs);
}
#else
/*
 * What such a kernel has inlined in its entry code. The rest of that is for the real
 * return to user space: the I/O bitmap, FRED's stack and the branch predictor's barrier.
 * A trace's head sees to the FPU.
 */
static void do_exit_work(struct pt_regs *regs)
{
	unsigned long flags;

	if (test_syscall_work(SYSCALL_USER_DISPATCH) && current->syscall_dispatch.on_dispatch) {
		current->syscall_dispatch.on_dispatch = false;
	} else {
		if (audit_context())
			up_private(__audit_syscall_exit)(is_syscall_success(regs), regs->ax);
		if (test_syscall_work(SYSCALL_TRACEPOINT))
			up_fire(up_private(trace_exit), regs, regs->ax);
	}
	local_irq_disable();
	flags = read_thread_flags();
	if (flags & EXIT_TO_USER_MODE_WORK)
		flags = up_private(exit_loop)(regs, flags);
#ifdef CONFIG_USER_RETURN_NOTIFIER
	if (flags & _TIF_USER_RETURN_NOTIFY)
		up_private(return_notifiers)();
#endif
}
#endif

/*
 * Does what is due before user code runs again: the audit record, the tracepoint, rseq,
 * task work, a reschedule. A signal may be delivered, and then @regs are its handler's.
 * The task has no syscall_work beyond UP_CALL_WORK.
 */
void up_call_finish(struct pt_regs *regs)
{
	do_exit_work(regs);
	local_irq_enable();
}
