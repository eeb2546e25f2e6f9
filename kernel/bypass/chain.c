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
#include <asm/fpu/api.h>
#include <asm/fsgsbase.h>

#include "../core/call.h"
#include "../safecall/run.h"
#include "bypass.h"

#define HARMLESS_FLAGS		(UP_IMAGE_FLAGS & ~(X86_EFLAGS_IF | X86_EFLAGS_FIXED))
#define NO_OBJECTION		UP_DECLINE_KINDS

/* One read after a barrier. Unlike READ_ONCE(), it folds into its comparison. */
#define PEEK(value)		data_race(value)

static_assert(sizeof(struct up_regs) == sizeof(struct pt_regs));
static_assert(offsetof(struct up_regs, di) == offsetof(struct pt_regs, di));
static_assert(offsetof(struct up_regs, sp) == offsetof(struct pt_regs, sp));

DEFINE_PER_CPU(struct up_running, up_running);

struct chain {
	struct up_thread *thread;
	struct pt_regs *regs;
	struct up_site *site;		/* of the latest call */
	unsigned long work;		/* the task's syscall_work, when last checked */
	unsigned long fs_base;
	unsigned int calls;
	struct up_path path;
	bool finished;			/* the latest call has had its exit work */
};

static unsigned long read_fs_base(void)
{
	return static_cpu_has(X86_FEATURE_FSGSBASE) ? rdfsbase() : x86_fsbase_read_cpu();
}

/* What would make this thread's code behave differently in ring 0. */
static enum up_decline objection(struct chain *chain)
{
	struct pt_regs *regs = chain->regs;

	chain->work = READ_ONCE(current_thread_info()->syscall_work);
	chain->fs_base = read_fs_base();
	if (current->ptrace)
		return UP_DECLINE_TRACED;
	if (chain->work & ~UP_CALL_WORK)
		return UP_DECLINE_SYSCALL_TRACING;
	if ((regs->flags & ~HARMLESS_FLAGS) != (X86_EFLAGS_IF | X86_EFLAGS_FIXED) ||
	    regs->cs != __USER_CS)
		return UP_DECLINE_FLAGS;
	if (this_cpu_read(cpu_dr7) & DR_GLOBAL_ENABLE_MASK)
		return UP_DECLINE_BREAKPOINT;
	if (test_thread_flag(TIF_NOTSC))
		return UP_DECLINE_TSC;
	/* A CPU without a tick books user time only at real returns to user space. */
	if ((up_is_tickless() && up_usertime_has_timer()) ||
	    (unlikely(up_has_perf_context(current)) && up_usertime_has_other_sampler()))
		return UP_DECLINE_VIRTUAL_TIMER;
	if (up_has_shadow_stack())
		return UP_DECLINE_SHADOW_STACK;
	if (chain->fs_base >> UP_ADDRESS_BITS)
		return UP_DECLINE_SEGMENT_BASE;
	return NO_OBJECTION;
}

static bool may_go_on(struct chain *chain)
{
	enum up_decline reason = objection(chain);

	if (reason != NO_OBJECTION)
		this_cpu_inc(chain->thread->session->totals->declined[reason]);
	return reason == NO_OBJECTION;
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

/* Everything that can stand between a call and its trace. False ends the chain. */
static noinline bool prepare(struct chain *chain)
{
	struct up_site *site = chain->site;

	/* The call's result is not final yet. */
	if (unlikely(chain->thread->release))
		return false;
	if (!rcu_access_pointer(site->trace)) {
		up_profile_return(chain->thread, site, chain->regs->orig_ax);
		if (!rcu_access_pointer(site->trace))
			return false;
	}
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

static noinline struct up_outcome run_with_fpu(struct up_trace *trace, struct chain *chain)
{
	struct up_outcome outcome;

	/* Interrupts now leave the FPU alone, so the trace works on the live registers. */
	fpregs_lock();
	if (test_thread_flag(TIF_NEED_FPU_LOAD))
		switch_fpu_return();
	outcome = trace->entry(chain->regs, chain->fs_base);
	if (trace->image->x87)
		up_fault_hide_x87_pointer(trace->image);
	fpregs_unlock();
	return outcome;
}

/* Puts the thread at @stop, since it has work that comes before any more of its code. */
static noinline void stop_for_work(struct chain *chain, struct up_stop *stop, u64 target)
{
	if (up_interrupt_leave(stop, chain->regs))
		chain->path.exit = UP_EXIT_SIGNAL;
	else
		up_link_follow(chain->thread, &chain->path, stop, target, chain->regs, false);
	up_usertime_sample(chain->regs);
}

/*
 * Returns the fragment that goes on from @stop, if any. Preemption stays off, so
 * a link is taken only while the thread has nothing else to do.
 */
static noinline struct up_trace *stop_short(struct chain *chain, struct up_stop *stop, u64 target,
					    unsigned int path_number)
{
	const struct thread_info *info = current_thread_info();
	struct up_path *path = &chain->path;

	if (path->number != path_number) {
		path->number = path_number;
		path->links = 0;
		path->yield_at = 0;
	}
	if (likely(PEEK(info->syscall_work) == chain->work &&
		   !(PEEK(info->flags) & UP_CALL_EXIT_WORK & ~_TIF_NEED_RESCHED)))
		return up_link_follow(chain->thread, path, stop, target, chain->regs, true);
	stop_for_work(chain, stop, target);
	return NULL;
}

/* Sleeps, so it comes after the run that has raised the question. */
static void ask_if_due(struct chain *chain)
{
	if (unlikely(chain->path.asker)) {
		up_event_ask(chain->thread, chain->path.asker, &chain->path.cause);
		chain->path.asker = NULL;
	}
}

/* The thread is between two of its own instructions, and no call is in progress. */
static noinline void leave_in_code(struct chain *chain)
{
	/* Or a signal would take %rax for a call's result, and might restart it. */
	chain->regs->orig_ax = -1;
	chain->finished = true;
	count_exit(chain->site, chain->path.exit);
	ask_if_due(chain);
}

/*
 * With preemption off a fault is not handled but fixed up, and a trace is not
 * freed. Whoever drops stale code takes the traces away, and then waits for each
 * CPU that shows a run in that address space. From here on, too, an interrupt that
 * leaves work ends the run, so the thread's flags are looked at after this.
 */
static __always_inline void begin_run(const struct thread_info *info)
{
	preempt_disable();
	if (!IS_ENABLED(CONFIG_PREEMPT_COUNT))
		pagefault_disable();
	__this_cpu_write(up_running.task, container_of(info, struct task_struct, thread_info));
	barrier();
}

static __always_inline void end_run(void)
{
	__this_cpu_write(up_running.task, NULL);
	if (!IS_ENABLED(CONFIG_PREEMPT_COUNT))
		pagefault_enable();
	preempt_enable();
}

/* Whether the stop is a call that may be chained. If so, it remembers the number. */
static __always_inline bool learn_call(struct up_stop *stop, u32 nr, const struct pt_regs *regs)
{
	if (stop->kind != UP_POINT_CALL || !up_call_is_inner(nr, regs))
		return false;
	if (up_call_ignores_arguments(nr))
		WRITE_ONCE(stop->nr, nr);
	return true;
}

static __always_inline bool interrupted(const struct thread_info *info, unsigned long work)
{
	return PEEK(info->syscall_work) != work || (PEEK(info->flags) & UP_SIGNAL_WORK);
}

/* Does to @regs what the syscall instruction at @stop would. Returns that site. */
static __always_inline struct up_site *reach_call(struct up_site *from, const struct up_stop *stop,
						  const struct up_trace *trace,
						  struct pt_regs *regs, unsigned long nr)
{
	struct up_site *site;

	regs->orig_ax = nr;
	this_cpu_inc(from->tally->counts.bypassed);
	site = trace->sites[stop->call];
	regs->cx = stop->ip;
	regs->ip = regs->cx;
	regs->r11 = regs->flags;
	return site;
}

/*
 * Runs traces and makes the calls that they reach, until the chain has made
 * @limit calls or prepare() is due. Returns false if the chain has ended.
 *
 * This loop is what a bypassed call costs. @plain says that the thread has
 * neither seccomp nor audit, @safe calls a safe function in place of its gate,
 * and @ns, if given, takes the time of a run. All are constants, so each caller
 * gets only the code that it needs.
 */
static __always_inline bool run(struct chain *chain, unsigned int limit, bool plain, bool safe,
				u64 *ns)
{
	const unsigned long work = plain ? SYSCALL_WORK_SYSCALL_USER_DISPATCH : chain->work;
	struct thread_info *info = current_thread_info();
	unsigned int left = limit - chain->calls, before = left;
	struct pt_regs *regs = chain->regs;
	struct up_site *site = chain->site;
	struct up_safe_target target;
	struct up_outcome outcome;
	struct up_trace *trace;
	struct up_stop *stop;
	bool ended = false;
	u64 start;
	unsigned long ax;

	OPTIMIZER_HIDE_VAR(info);
	do {
		begin_run(info);
		trace = rcu_dereference_sched(site->trace);
		if (unlikely(!trace || (PEEK(info->flags) & UP_CALL_EXIT_WORK))) {
			end_run();
			break;
		}

		if (ns)
			start = local_clock();
linked:
		__this_cpu_write(up_running.trace, trace);
		if (trace->fpu)
			outcome = run_with_fpu(trace, chain);
		else
			outcome = trace->entry(regs, chain->fs_base);
		if (ns)
			*ns = local_clock() - start;

		/* The verifier has seen that the number is one of the trace's. */
		trace = __this_cpu_read(up_running.trace);
		stop = &trace->stops[outcome.exit];
		OPTIMIZER_HIDE_VAR(stop);
		ax = regs->ax;
		if (safe && ax == __NR_ioctl &&
		    likely(stop->kind == UP_POINT_CALL && !interrupted(info, work)) &&
		    up_safe_match_ioctl(regs, &target)) {
			site = reach_call(site, stop, trace, regs, ax);
			up_safe_enter(target.cpu, UP_SAFE_DIRECT);
			end_run();
			regs->ax = 0;
			up_safe_run_gate(&target, UP_SAFE_DIRECT, regs);
			continue;
		}
		/* The entry code, too, takes the lower half for the call's number. */
		if (unlikely(interrupted(info, work) ||
			     (PEEK(stop->nr) != (u32)ax && !learn_call(stop, ax, regs)))) {
			trace = stop_short(chain, stop, outcome.target, limit - left);
			if (trace)
				goto linked;
			end_run();
			ended = true;
			break;
		}
		site = reach_call(site, stop, trace, regs, ax);
		end_run();
		up_call_make(regs, regs->orig_ax, work);
	} while (--left && !(work & SYSCALL_WORK_SYSCALL_AUDIT));

	chain->site = site;
	chain->calls += before - left;
	chain->finished &= left == before;
	if (ended)
		leave_in_code(chain);
	return !ended;
}

static noinline bool run_plain(struct chain *chain, unsigned int limit)
{
	return run(chain, limit, true, false, NULL);
}

static noinline bool run_safe(struct chain *chain, unsigned int limit)
{
	return run(chain, limit, true, true, NULL);
}

static noinline bool run_checked(struct chain *chain, unsigned int limit)
{
	return run(chain, limit, false, false, NULL);
}

/* An audited call has exit work even when no flag says so. False ends the chain. */
static bool close_audit_record(struct chain *chain)
{
	return !(chain->work & SYSCALL_WORK_SYSCALL_AUDIT) || chain->finished || prepare(chain);
}

/* Follows one path, and times it. False ends the chain. */
static noinline bool run_timed(struct chain *chain)
{
	struct up_site *site = chain->site;
	u64 ns = U64_MAX;
	bool goes_on = run(chain, chain->calls + 1, false, false, &ns);

	if (ns != U64_MAX)
		up_profile_run(chain->thread, site, ns, goes_on);
	return goes_on;
}

/* Follows paths until the next is due to be timed. False ends the chain. */
static bool run_untimed(struct chain *chain)
{
	struct up_thread *thread = chain->thread;
	unsigned int before = chain->calls;
	unsigned int limit = min_t(u32, before + thread->until_timed, UP_MAX_CHAIN);
	bool goes_on;

	if (chain->work != SYSCALL_WORK_SYSCALL_USER_DISPATCH)
		goes_on = run_checked(chain, limit);
	else
		goes_on = thread->safe_calls ? run_safe(chain, limit) : run_plain(chain, limit);
	thread->until_timed -= chain->calls - before + !goes_on;
	return goes_on;
}

/*
 * The chain's length is bounded because RCU Tasks counts a return to user space
 * as a quiescent state, and because objection() is not asked at every call.
 */
static void follow(struct chain *chain)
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

/* From now on the current thread's chains look out for the gate, which costs its other calls. */
void up_chain_expect_safe_calls(void)
{
	struct up_thread *thread = up_thread_get(current);

	if (thread) {
		thread->safe_calls = true;
		up_thread_put(thread);
	}
}

/* Returns false, having changed nothing, to leave the call to the entry code. */
bool up_chain_enter(struct up_thread *thread, struct pt_regs *regs)
{
	struct chain chain;

	if (!up_call_is_inner(regs->orig_ax, regs))
		return false;
	chain.site = up_site_get(thread->process, regs->ip);
	if (!chain.site || !up_profile_wants(thread->process, chain.site, regs->orig_ax))
		return false;
	chain.thread = thread;
	chain.regs = regs;
	chain.calls = 1;
	chain.finished = false;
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
