// SPDX-License-Identifier: GPL-2.0
/*
 * The chain: a system call, the trace that follows its site, the call that the
 * trace reaches, and so on, without a return to user space.
 *
 * Between any two of these steps the task's pt_regs are exactly those of a
 * native run, so the chain can end anywhere by just returning.
 */
#include <linux/sched/clock.h>
#include <linux/sched/signal.h>
#include <asm/debugreg.h>
#include <asm/fsgsbase.h>

#include "chain.h"

#define HARMLESS_FLAGS		(UP_IMAGE_FLAGS & ~(X86_EFLAGS_IF | X86_EFLAGS_FIXED))
#define NO_OBJECTION		UP_DECLINE_KINDS

static __always_inline unsigned long read_fs_base(void)
{
	return static_cpu_has(X86_FEATURE_FSGSBASE) ? rdfsbase() : x86_fsbase_read_cpu();
}

/* What would make this thread's code behave differently in ring 0. */
static __always_inline enum up_decline objection(struct up_chain *chain)
{
	struct pt_regs *regs = chain->regs;

	chain->work = READ_ONCE(current_thread_info()->syscall_work);
	chain->fs_base = read_fs_base();
	if (unlikely(current->ptrace))
		return UP_DECLINE_TRACED;
	if (unlikely(chain->work & ~UP_CALL_WORK))
		return UP_DECLINE_SYSCALL_TRACING;
	if (unlikely((regs->flags & ~HARMLESS_FLAGS) != (X86_EFLAGS_IF | X86_EFLAGS_FIXED) ||
		     regs->cs != __USER_CS))
		return UP_DECLINE_FLAGS;
	if (unlikely(this_cpu_read(cpu_dr7) & DR_GLOBAL_ENABLE_MASK))
		return UP_DECLINE_BREAKPOINT;
	if (unlikely(test_thread_flag(TIF_NOTSC)))
		return UP_DECLINE_TSC;
	/* A CPU without a tick books user time only at real returns to user space. */
	if (unlikely((up_is_tickless() && up_usertime_has_timer()) ||
		     (up_has_perf_context(current) && up_usertime_has_other_sampler())))
		return UP_DECLINE_VIRTUAL_TIMER;
	if (unlikely(up_has_shadow_stack()))
		return UP_DECLINE_SHADOW_STACK;
	if (unlikely(chain->fs_base >> UP_ADDRESS_BITS))
		return UP_DECLINE_SEGMENT_BASE;
	return NO_OBJECTION;
}

static __always_inline bool may_go_on(struct up_chain *chain)
{
	enum up_decline reason = objection(chain);

	if (likely(reason == NO_OBJECTION))
		return true;
	this_cpu_inc(chain->thread->totals->declined[reason]);
	return false;
}

/* Makes the next pass through the exit code skip the work that belongs to a call. */
static void skip_call_exit_work(void)
{
	if (test_syscall_work(SYSCALL_USER_DISPATCH))
		current->syscall_dispatch.on_dispatch = true;
}

static void count_exit(struct up_site *site, enum up_exit kind)
{
	this_cpu_inc(site->tally->counts.exits[kind]);
}

static noinline bool finish_call(struct up_chain *chain)
{
	struct up_site *site = chain->site;

	/* Pairs with publishing the trace, which the site's tally precedes. */
	smp_rmb();
	if (task_sigpending(current)) {
		count_exit(site, UP_EXIT_SIGNAL);
		return false;
	}
	if (chain->finished)
		skip_call_exit_work();
	chain->finished = true;
	up_call_finish(chain->regs);
	/* A restart, a signal that has only just come, or a tracer may have moved the thread. */
	return chain->regs->ip == site->ip && chain->thread->process->mm == current->mm &&
	       !READ_ONCE(chain->thread->detached) && may_go_on(chain);
}

/* Everything that can stand between a call and its trace. False ends the chain. */
static __always_inline bool prepare(struct up_chain *chain)
{
	struct up_site *site = chain->site;

	/* The call's result is not final yet. */
	if (unlikely(chain->thread->release))
		return false;
	if (!rcu_access_pointer(site->trace))
		up_profile_return(chain->thread, site, chain->regs->orig_ax);
	return rcu_access_pointer(site->trace) && finish_call(chain);
}

/* Sleeps, so it comes after the run that has raised the question. */
static void ask_if_due(struct up_chain *chain)
{
	if (unlikely(chain->path.asker)) {
		up_event_ask(chain->thread, chain->path.asker, &chain->path.cause);
		chain->path.asker = NULL;
	}
}

/* The thread is between two of its own instructions, and no call is in progress. */
static noinline void leave_in_code(struct up_chain *chain)
{
	/* Or a signal would take %rax for a call's result, and might restart it. */
	chain->regs->orig_ax = -1;
	chain->finished = true;
	count_exit(chain->site, chain->path.exit);
	ask_if_due(chain);
}

/* Follows up to @count paths, until prepare() is due. False ends the chain. */
static __always_inline bool run(struct up_chain *chain, unsigned int count)
{
	chain->left = count;
	chain->calls += count;
	up_loop(chain);
	chain->calls -= chain->left;
	chain->finished &= chain->left == count;
	if (unlikely(chain->in_code))
		leave_in_code(chain);
	return !chain->in_code;
}

/* An audited call has exit work even when no flag says so. False ends the chain. */
static bool close_audit_record(struct up_chain *chain)
{
	return !(chain->work & SYSCALL_WORK_SYSCALL_AUDIT) || chain->finished || prepare(chain);
}

/* Follows one path, and times it. False ends the chain. */
static noinline bool run_timed(struct up_chain *chain)
{
	struct up_site *site = chain->site;
	bool goes_on;

	chain->shortcut_work = UP_NO_SHORTCUTS;
	chain->timed_ns = U64_MAX;
	chain->timed_at = local_clock();
	goes_on = run(chain, 1);
	chain->timed_at = 0;
	if (chain->timed_ns != U64_MAX)
		up_profile_run(chain->thread, site, chain->timed_ns, goes_on);
	return goes_on;
}

/* Follows paths until the next is due to be timed. False ends the chain. */
static bool run_untimed(struct up_chain *chain)
{
	struct up_thread *thread = chain->thread;
	unsigned int before = chain->calls;
	bool is_audited = chain->work & SYSCALL_WORK_SYSCALL_AUDIT, goes_on;

	chain->shortcut_work = SYSCALL_WORK_SYSCALL_USER_DISPATCH;
	goes_on = run(chain, is_audited ? 1 : min_t(u32, thread->until_timed, UP_MAX_CHAIN - before));
	thread->until_timed -= chain->calls - before + !goes_on;
	return goes_on;
}

/*
 * The chain's length is bounded because RCU Tasks counts a return to user space
 * as a quiescent state, and because objection() is not asked at every call.
 */
static void follow(struct up_chain *chain)
{
	struct up_thread *thread = chain->thread;
	struct up_session *session = thread->session;
	bool goes_on = close_audit_record(chain);

	while (goes_on) {
		goes_on = thread->until_timed ? run_untimed(chain) : run_timed(chain);
		ask_if_due(chain);
		goes_on = goes_on && chain->calls < UP_MAX_CHAIN && prepare(chain);
	}
	if (chain->calls == 1)
		return;

	if (unlikely(!READ_ONCE(session->first_bypassed)))
		cmpxchg(&session->first_bypassed, 0, up_session_entered(session) + 1);
	thread->bypassed += chain->calls - 1;
	thread->chained += chain->calls - 1;
}

/* Makes an inner call. Returns false, having changed nothing, to leave it to the entry code. */
bool up_chain_enter(struct up_thread *thread, struct pt_regs *regs, struct up_site *site)
{
	struct up_chain chain __uninitialized;

	chain.site = site;
	chain.thread = thread;
	chain.task = current;
	chain.regs = regs;
	chain.calls = 1;
	chain.timed_at = 0;
	chain.finished = false;
	chain.in_code = false;
	chain.path.number = 0;
	chain.path.asker = NULL;
	if (!may_go_on(&chain))
		return false;

	up_call_make(regs, regs->orig_ax, chain.work);
	if (rcu_access_pointer(chain.site->trace) || prepare(&chain))
		follow(&chain);
	if (chain.finished)
		skip_call_exit_work();
	return true;
}
