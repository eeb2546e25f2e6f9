// SPDX-License-Identifier: GPL-2.0
/*
 * The chain: a system call, the trace that follows its site, the call that the
 * trace reaches, and so on, without a return to user space.
 *
 * Between any two of these steps the task's pt_regs are exactly those of a
 * native run, so the chain can end anywhere by just returning.
 */
#include <linux/compat.h>
#include <linux/sched/clock.h>
#include <linux/sched/signal.h>
#include <asm/debugreg.h>
#include <asm/fsgsbase.h>

#include "chain.h"
#include "hook.h"
#include "tracepoints.h"

#define HARMLESS_FLAGS		(UP_IMAGE_FLAGS & ~(X86_EFLAGS_IF | X86_EFLAGS_FIXED))
#define NO_OBJECTION		UP_DECLINE_KINDS

static __always_inline unsigned long read_fs_base(void)
{
	return cpu_feature_enabled(X86_FEATURE_FSGSBASE) ? rdfsbase() : x86_fsbase_read_cpu();
}

/* What would make this thread's code behave differently in ring 0. */
static __always_inline enum up_decline objection(struct up_chain *chain, struct pt_regs *regs)
{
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

static __always_inline bool may_go_on(struct up_chain *chain, struct pt_regs *regs)
{
	enum up_decline reason = objection(chain, regs);

	if (likely(reason == NO_OBJECTION)) {
		up_rseq_expect_user_code();
		return true;
	}
	this_cpu_inc(up_chain_thread(chain)->totals->declined[reason]);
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

static bool finish_call(struct up_chain *chain)
{
	struct up_thread *thread = up_chain_thread(chain);
	struct up_site *site = chain->site;

	/* Pairs with publishing the trace, which the site's tally precedes. */
	smp_rmb();
	if (task_sigpending(current)) {
		count_exit(site, UP_EXIT_SIGNAL);
		return false;
	}
	/* A tracer that has come since the call began is left to the entry code. */
	if (!may_go_on(chain, chain->regs))
		return false;
	if (chain->finished)
		skip_call_exit_work();
	chain->finished = true;
	up_call_finish(chain->regs);
	/* A restart, a signal that has only just come, or a tracer may have moved the thread. */
	return chain->regs->ip == site->ip && thread->process->mm == current->mm &&
	       !READ_ONCE(thread->detached) && !thread->only_counts && may_go_on(chain, chain->regs);
}

/* Everything that can stand between a call and its trace. False ends the chain. */
static bool prepare(struct up_chain *chain)
{
	struct up_thread *thread = up_chain_thread(chain);
	struct up_site *site = chain->site;

	/* The call's result is not final yet. */
	if (unlikely(thread->release))
		return false;
	if (!rcu_access_pointer(site->trace))
		up_profile_return(thread, site, chain->regs->orig_ax);
	return rcu_access_pointer(site->trace) && finish_call(chain);
}

static noinline void note_first_bypassed(struct up_session *session)
{
	cmpxchg(&session->first_bypassed, 0, up_session_entered(session) + 1);
}

/* Follows up to @count paths, until prepare() is due. Returns how many have made their call. */
static __always_inline unsigned int run(struct up_thread *thread, unsigned int count)
{
	struct up_chain *chain = &thread->chain;
	unsigned int made;

	chain->left = count;
	chain->path.number = 0;
	up_loop(chain);
	made = count - chain->left;
	thread->bypassed += made;
	thread->chained += made;
	if (unlikely(!READ_ONCE(thread->session->first_bypassed)) && made)
		note_first_bypassed(thread->session);
	return made;
}

/* Follows one path, and times it. */
static unsigned int run_timed(struct up_thread *thread)
{
	struct up_chain *chain = &thread->chain;
	unsigned int made;

	chain->shortcut_work = UP_NO_SHORTCUTS;
	chain->timed_ns = U64_MAX;
	chain->timed_at = local_clock();
	made = run(thread, 1);
	chain->timed_at = 0;
	chain->shortcut_work = SYSCALL_WORK_SYSCALL_USER_DISPATCH;
	return made;
}

/* @count is no more than are left until one is due to be timed. */
static __always_inline unsigned int run_untimed(struct up_thread *thread, unsigned int count)
{
	unsigned int made = run(thread, count);

	thread->until_timed -= made + thread->chain.in_code;
	return made;
}

/* What run() leaves to do. A question sleeps, so it is asked only here. */
static void after_run(struct up_chain *chain, unsigned int made)
{
	if (made)
		chain->finished = false;
	if (chain->in_code) {
		/* Or a signal would take %rax for a call's result, and might restart it. */
		chain->regs->orig_ax = -1;
		chain->finished = true;
		count_exit(chain->site, chain->path.exit);
		trace_underpass_exit(chain);
	}
	if (chain->path.asker) {
		up_event_ask(up_chain_thread(chain), chain->path.asker, &chain->path.cause);
		chain->path.asker = NULL;
	}
}

static __always_inline bool is_observed(const struct up_chain *chain)
{
	return chain->work & UP_CALL_OBSERVERS;
}

/* Follows no more than @most paths, timed or not. Returns how many have made their call. */
static unsigned int run_any(struct up_thread *thread, unsigned int most)
{
	struct up_chain *chain = &thread->chain;
	struct up_site *site = chain->site;
	bool is_timed = !thread->until_timed;
	unsigned int made;

	if (is_timed)
		made = run_timed(thread);
	else
		made = run_untimed(thread, is_observed(chain) ? 1 : min(thread->until_timed, most));
	after_run(chain, made);
	if (is_timed && chain->timed_ns != U64_MAX)
		up_profile_run(thread, site, chain->timed_ns, !chain->in_code);
	return made;
}

/*
 * Goes on with a chain that has made @calls, if @is_ready, and ends it. Its length is
 * bounded because RCU Tasks counts a return to user space as a quiescent state, and
 * because objection() is not asked at every call.
 */
static noinline void follow(struct up_thread *thread, unsigned int calls, bool is_ready)
{
	struct up_chain *chain = &thread->chain;

	while (is_ready) {
		calls += run_any(thread, UP_MAX_CHAIN - calls);
		is_ready = !chain->in_code && calls < UP_MAX_CHAIN && prepare(chain);
	}
	if (chain->finished)
		skip_call_exit_work();
	chain->finished = false;
	chain->in_code = false;
}

static noinline void follow_first_call(struct up_thread *thread)
{
	struct up_chain *chain = &thread->chain;
	bool is_ready = rcu_access_pointer(chain->site->trace) && !is_observed(chain);

	follow(thread, 1, is_ready || prepare(chain));
}

static noinline void follow_first_run(struct up_thread *thread, unsigned int made)
{
	struct up_chain *chain = &thread->chain;

	after_run(chain, made);
	follow(thread, 1 + made, !chain->in_code && prepare(chain));
}

/* Whether all that prepare() would do is count a native call. If so, that has been done. */
static __always_inline bool ends_at_skipped_site(struct up_thread *thread)
{
	struct up_chain *chain = &thread->chain;

	return !chain->in_code && !chain->path.asker && !thread->release &&
	       !rcu_access_pointer(chain->site->trace) &&
	       up_site_skip(chain->site, chain->regs->orig_ax);
}

/* For a chain whose regs and site are set. The usual one has one run, and needs no follow(). */
static __always_inline bool enter(struct up_thread *thread)
{
	struct up_chain *chain = &thread->chain;
	unsigned int made;

	if (!may_go_on(chain, chain->regs))
		return false;
	up_call_make(chain->regs, chain->regs->orig_ax, chain->work);
	if (unlikely(!rcu_access_pointer(chain->site->trace) || !thread->until_timed ||
		     is_observed(chain))) {
		follow_first_call(thread);
		return true;
	}
	made = run_untimed(thread, thread->until_timed);
	if (unlikely(!ends_at_skipped_site(thread)))
		follow_first_run(thread, made);
	return true;
}

/* Makes an inner call. Returns false, having made none, to leave it to the entry code. */
bool up_chain_enter(struct up_thread *thread, struct pt_regs *regs, struct up_site *site)
{
	thread->chain.regs = regs;
	thread->chain.site = site;
	return enter(thread);
}

/* Stands in for up_hook_enter(), where the hook's quick way has found a site with a trace. */
notrace int up_chain_enter_quickly(struct pt_regs *regs, struct up_thread *thread,
				   struct up_site *site)
{
	bool handled;

	if (unlikely(current->syscall_dispatch.len != UP_ARMED_LENGTH ||
		     READ_ONCE(thread->detached) || in_ia32_syscall() ||
		     !up_call_is_inner(regs->orig_ax, regs)))
		return up_hook_enter(regs, thread);
	thread->chain.regs = regs;
	thread->chain.site = site;
	if (unlikely(!refcount_inc_not_zero(&thread->refs)))
		return up_hook_enter(regs, thread);
	thread->inside = true;
	up_hook_allow_preemption();
	this_cpu_inc(thread->totals->entered);
	thread->stage_calls++;
	thread->entered++;
	handled = enter(thread);
	up_hook_leave(thread, thread->chain.regs);
	return handled;
}

/* For a zeroed chain. */
void up_chain_init(struct up_chain *chain, struct task_struct *task)
{
	chain->task = task;
	chain->shortcut_work = SYSCALL_WORK_SYSCALL_USER_DISPATCH;
}
