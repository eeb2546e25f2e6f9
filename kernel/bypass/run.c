// SPDX-License-Identifier: GPL-2.0
/*
 * What loop.S leaves to C: a trace that could not start, a path that has not
 * reached its call, and a call that has no shortcut.
 */
#include <linux/sched/clock.h>
#include <asm/fpu/api.h>

#include "link.h"
#include "run.h"

static_assert(sizeof(struct up_regs) == sizeof(struct pt_regs));
static_assert(offsetof(struct up_regs, di) == offsetof(struct pt_regs, di));
static_assert(offsetof(struct up_regs, sp) == offsetof(struct pt_regs, sp));
/* An image's head tests the word that the task begins with. */
static_assert(offsetof(struct task_struct, thread_info.flags) == 0);

DEFINE_PER_CPU(struct up_running, up_running);

/* One read after a barrier. Unlike READ_ONCE(), it folds into its comparison. */
#define PEEK(value)	data_race(value)

void up_run_begin(void)
{
	begin_run(current);
}

noinline void up_run_end(void)
{
	__this_cpu_write(up_running.task, NULL);
	local_bh_enable();
}

static struct up_trace *end_in_code(struct up_chain *chain)
{
	up_usertime_sample(chain->regs);
	up_run_end();
	chain->in_code = true;
	return NULL;
}

/* A path may have many fragments, so softirqs do not wait for its end. */
static noinline void run_softirqs(void)
{
	preempt_disable();
	local_bh_enable();
	local_bh_disable();
	preempt_enable();
}

/* Gives the path a fresh count of links, unless it has had one. */
static __always_inline void meet_path(struct up_chain *chain)
{
	struct up_path *path = &chain->path;

	if (path->number != chain->left) {
		path->number = chain->left;
		path->links = 0;
		path->yield_at = 0;
	}
}

/* Goes on from @stop with a fragment, if there is one and the thread has nothing else to do. */
static noinline struct up_trace *stop_short(struct up_chain *chain, struct up_stop *stop, u64 target)
{
	const struct thread_info *info = &chain->task->thread_info;
	struct up_path *path = &chain->path;
	struct up_trace *next = NULL;
	bool may_go_on;

	meet_path(chain);
	if (unlikely(local_softirq_pending()))
		run_softirqs();
	may_go_on = PEEK(info->syscall_work) == chain->work && !(PEEK(info->flags) & UP_LINK_WORK);
	if (!may_go_on && up_interrupt_leave(stop, chain->regs))
		path->exit = UP_EXIT_SIGNAL;
	else
		next = up_link_follow(up_chain_thread(chain), path, stop, target, chain->regs,
				      may_go_on);
	return next ?: end_in_code(chain);
}

/* What stop_short() would do, if that is only to take a link. */
static __always_inline struct up_trace *take_link(struct up_chain *chain, struct up_trace *trace,
						  struct up_stop *stop, u64 target)
{
	const struct thread_info *info = &chain->task->thread_info;
	struct up_key key = up_link_key(stop, target);
	struct up_trace *next;

	meet_path(chain);
	if (unlikely(PEEK(info->syscall_work) != chain->work || local_softirq_pending() ||
		     (PEEK(info->flags) & UP_CALL_EXIT_WORK) || chain->path.links == UP_MAX_LINKS))
		return stop_short(chain, stop, target);
	next = up_link_find(up_chain_thread(chain)->process, trace->site, &key);
	if (unlikely(!next || up_link_may_ask(next)))
		return stop_short(chain, stop, target);
	chain->regs->ip = stop->ip;
	chain->regs->sp += stop->sp_delta;
	up_link_count(&chain->path, next);
	return next;
}

static noinline struct up_trace *make_call(struct up_chain *chain, struct up_stop *stop)
{
	struct pt_regs *regs = chain->regs;
	struct up_site *site;

	/* The entry code, too, takes the lower half for the call's number. */
	if (unlikely(!up_call_is_inner((u32)regs->ax, regs)))
		return stop_short(chain, stop, 0);
	site = reach_call(chain, regs, stop->call);
	end_run();
	up_call_make(regs, regs->orig_ax, chain->work);
	return after_call(chain, site);
}

static __always_inline struct up_trace *go_on(struct up_chain *chain, u32 exit, u64 target)
{
	struct up_trace *trace = __this_cpu_read(up_running.trace);
	const struct thread_info *info = &chain->task->thread_info;
	struct up_stop *stop = &trace->stops[exit];

	if (stop->link)
		return take_link(chain, trace, stop, target);
	if (stop->kind != UP_POINT_CALL || unlikely(PEEK(info->syscall_work) != chain->work ||
						    (PEEK(info->flags) & UP_SIGNAL_WORK)))
		return stop_short(chain, stop, target);
	return make_call(chain, stop);
}

static noinline struct up_trace *tidy_and_go_on(struct up_chain *chain, u32 exit, u64 target)
{
	const struct up_image *image = __this_cpu_read(up_running.trace)->image;

	if (chain->timed_at)
		chain->timed_ns = local_clock() - chain->timed_at;
	if (image->x87)
		up_fault_hide_x87_pointer(image);
	return go_on(chain, exit, target);
}

/* The verifier has seen that @exit is one of the trace's. */
notrace struct up_trace *up_run_ran(struct up_chain *chain, u32 exit, u64 target)
{
	if (unlikely(chain->timed_at | __this_cpu_read(up_running.trace)->x87))
		return tidy_and_go_on(chain, exit, target);
	return go_on(chain, exit, target);
}

/* The thread has had one of the trace's blockers, and stands where the trace begins. */
struct up_trace *up_run_held(struct up_chain *chain)
{
	struct up_trace *trace = __this_cpu_read(up_running.trace);
	unsigned long blockers = read_thread_flags() & trace->blockers;

	if (!(blockers & ~_TIF_NEED_FPU_LOAD)) {
		if (blockers)
			up_private(switch_fpu_return)();
		return trace;
	}
	if (trace->key.link) {
		chain->path.exit = task_sigpending(current) ? UP_EXIT_SIGNAL : UP_EXIT_BUDGET;
		return end_in_code(chain);
	}
	up_usertime_sample(chain->regs);
	up_run_end();
	return NULL;
}
