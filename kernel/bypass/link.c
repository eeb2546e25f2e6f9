// SPDX-License-Identifier: GPL-2.0
/*
 * What follows a run that has reached no call: a fragment, or an exit. That
 * happens with preemption off, so the traces cannot be freed meanwhile.
 */
#include <linux/sched/clock.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "link.h"

#define SYSCALL_INSN_SIZE	2
/* How long a path may go on from fragment to fragment, to reach its call, when the CPU is wanted. */
#define GRACE_NS		(100 * NSEC_PER_USEC)

static bool must_yield(struct up_path *path)
{
	u64 now;

	if (likely(!(read_thread_flags() & UP_RESCHED_WORK)))
		return false;
	now = local_clock();
	if (!path->yield_at)
		path->yield_at = now + GRACE_NS;
	return now >= path->yield_at;
}

/* A question that cannot be asked now is kept for the next time. */
static bool is_welcome(struct up_thread *thread, struct up_site *site)
{
	return !thread->session->pace.enabled ||
	       (!test_bit(0, &site->asking) && !up_pace_is_quiet(thread->process));
}

static void ask(struct up_path *path, u32 kind, struct up_trace *trace, struct up_stop *stop,
		u64 target)
{
	path->asker = trace->site;
	path->cause = (struct up_cause){
		.kind = kind,
		.point = stop - trace->stops - 1,
		.fragment = trace->id,
		.target = target,
	};
}

/* Each target counts by itself. Of two that share a place, the more frequent keeps it. */
static struct up_tally *tally_of_target(struct up_process *process, struct up_site *site,
					const struct up_key *key)
{
	u32 hash = up_link_hash(site, key), hits;
	struct up_miss *miss = &process->links->misses[hash >> (32 - UP_FRAGMENT_BITS)];

	if (READ_ONCE(miss->hash) == hash)
		return &miss->tally;
	hits = READ_ONCE(miss->tally.hits);
	if (hits) {
		WRITE_ONCE(miss->tally.hits, hits - 1 - hits / 64);
		return NULL;
	}
	WRITE_ONCE(miss->hash, hash);
	WRITE_ONCE(miss->tally.ask_at, 0);
	return &miss->tally;
}

static void count(struct up_thread *thread, struct up_path *path, struct up_trace *trace,
		  struct up_stop *stop, u64 target, struct up_tally *tally)
{
	/* A count that another thread loses only delays a question. */
	u32 hits = data_race(++tally->hits), ask_at = data_race(tally->ask_at) ?: stop->ask_at;

	if (ask_at && hits >= ask_at && is_welcome(thread, trace->site)) {
		WRITE_ONCE(tally->ask_at, hits + min_t(u32, hits, UP_MAX_ASK_GAP));
		ask(path, UP_EVENT_EXIT, trace, stop, target);
		path->cause.hits = hits;
	}
}

static bool is_due(const struct up_trace *fragment)
{
	u32 ask_at = READ_ONCE(fragment->runs.ask_at);

	return READ_ONCE(fragment->site->asks_at_link) ||
	       (ask_at && READ_ONCE(fragment->runs.hits) >= ask_at - 1);
}

/*
 * Puts the thread at @stop. Returns the fragment that goes on from there, or NULL
 * with the kind of exit in @path.
 */
struct up_trace *up_link_follow(struct up_thread *thread, struct up_path *path,
				struct up_stop *stop, u64 target, struct pt_regs *regs,
				bool may_go_on)
{
	struct up_trace *trace = __this_cpu_read(up_running.trace), *next = NULL;
	struct up_tally *tally;
	struct up_key key;

	if (stop == trace->stops)
		stop += up_fault_stop(trace->image, __this_cpu_read(up_running.fault_ip));
	regs->ip = stop->ip;
	regs->sp += stop->sp_delta;
	key = up_link_key(stop, target);
	if (stop->link)
		next = up_link_find(thread->process, trace->site, &key);
	if (!next) {
		path->exit = stop->kind;
		if (stop->kind == UP_POINT_CALL) {
			/* The program makes this call itself. */
			regs->ip -= SYSCALL_INSN_SIZE;
			path->exit = task_sigpending(current) ? UP_EXIT_SIGNAL : UP_EXIT_UNSUPPORTED;
		}
		if (stop->link & UP_LINK_TARGET)
			tally = tally_of_target(thread->process, trace->site, &key);
		else
			tally = &trace->tallies[stop - trace->stops];
		if (tally)
			count(thread, path, trace, stop, target, tally);
		return NULL;
	}
	if (!may_go_on || path->links == UP_MAX_LINKS || must_yield(path)) {
		path->exit = task_sigpending(current) ? UP_EXIT_SIGNAL : UP_EXIT_BUDGET;
		return NULL;
	}

	WRITE_ONCE(next->from, trace->id);
	if (up_link_may_ask(next) && is_due(next) && is_welcome(thread, trace->site)) {
		/* The question cannot be asked with preemption off, so the chain asks it later. */
		ask(path, UP_QUESTION_LINK, trace, stop, target);
		path->cause.linked = next->id;
		path->cause.hits = READ_ONCE(next->runs.hits) + 1;
		WRITE_ONCE(next->runs.ask_at, path->cause.hits <= U32_MAX / 2 ? 2 * path->cause.hits : 0);
	}
	up_link_count(path, next);
	return next;
}

int up_link_census(struct up_process *process, struct up_link_census *census)
{
	struct up_site *site = up_site_find(process, census->site);
	u32 least = max_t(u32, census->least_hits, UP_LINK_STRIDE), count = 0;
	struct up_link_count *rows;
	struct up_trace *fragment;
	int err = 0;

	if (census->reserved)
		return -EINVAL;
	if (!site)
		return -ENOENT;
	rows = kmalloc_array(UP_MAX_LINK_COUNTS, sizeof(*rows), GFP_KERNEL);
	if (!rows)
		return -ENOMEM;
	spin_lock(&process->lock);
	hlist_for_each_entry(fragment, &site->fragments, in_site) {
		u32 hits = READ_ONCE(fragment->runs.hits);

		if (hits >= least && count < UP_MAX_LINK_COUNTS)
			rows[count++] = (struct up_link_count){
				READ_ONCE(fragment->from), fragment->id, hits
			};
	}
	spin_unlock(&process->lock);
	if (copy_to_user(u64_to_user_ptr(census->links), rows, count * sizeof(*rows)))
		err = -EFAULT;
	census->count = count;
	kfree(rows);
	return err;
}
