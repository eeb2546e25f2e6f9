// SPDX-License-Identifier: GPL-2.0
/* A process's system-call instructions. Sites are only ever added, so finding one takes no lock. */
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "bypass.h"

#define for_each_site(process, bucket, site) \
	for ((bucket) = 0; (bucket) < HASH_SIZE((process)->sites); (bucket)++) \
		hlist_for_each_entry_rcu(site, &(process)->sites[bucket], node, true)

struct up_site *up_site_find(struct up_process *process, unsigned long ip)
{
	struct up_site *site;

	hash_for_each_possible_rcu(process->sites, site, node, (u32)ip, true)
		if (site->ip == ip)
			break;
	return site;
}

/* Finds or adds the site. NULL if there is no room for it. */
struct up_site *up_site_get(struct up_process *process, unsigned long ip)
{
	struct up_site *site = up_site_find(process, ip), *fresh;

	if (likely(site) || READ_ONCE(process->site_count) == UP_MAX_SITES)
		return site;
	fresh = UP_CHARGED(process, kzalloc(sizeof(*fresh), UP_GFP_PROCESS));
	if (!fresh)
		return NULL;
	fresh->ip = ip;

	spin_lock(&process->lock);
	site = up_site_find(process, ip);
	if (!site && process->site_count < UP_MAX_SITES) {
		WRITE_ONCE(process->site_count, process->site_count + 1);
		hash_add_rcu(process->sites, &fresh->node, (u32)ip);
		swap(site, fresh);
	}
	spin_unlock(&process->lock);
	kfree(fresh);
	return site;
}

void up_site_set_trace(struct up_process *process, struct up_site *site, struct up_trace *trace)
{
	struct up_trace *old = rcu_replace_pointer(site->trace, trace,
						   lockdep_is_held(&process->lock));
	struct up_trace *fragment;
	struct hlist_node *next;

	process->trace_count += !!trace - !!old;
	if (old)
		up_trace_retire(process, old);
	if (!trace)
		hlist_for_each_entry_safe(fragment, next, &site->fragments, in_site)
			up_trace_unlink(process, fragment);
}

/* A site that loses its trace is sampled afresh. */
static void drop(struct up_process *process, struct up_site *site)
{
	if (rcu_access_pointer(site->trace))
		site->samples = (struct up_samples){ 0 };
	up_site_set_trace(process, site, NULL);
}

void up_site_drop_all(struct up_process *process)
{
	struct up_site *site;
	unsigned int bucket;

	for_each_site(process, bucket, site)
		drop(process, site);
}

/* Returns whether any trace or fragment has gone. */
bool up_site_drop_unless(struct up_process *process,
			 bool (*stays)(struct up_process *process, const struct up_trace *trace))
{
	unsigned int bucket, count = process->trace_count + process->fragment_count;
	struct hlist_node *next;
	struct up_trace *trace;
	struct up_site *site;

	for_each_site(process, bucket, site) {
		trace = rcu_dereference_protected(site->trace, lockdep_is_held(&process->lock));
		if (trace && !stays(process, trace))
			drop(process, site);
		hlist_for_each_entry_safe(trace, next, &site->fragments, in_site)
			if (!stays(process, trace))
				up_trace_unlink(process, trace);
	}
	return count != process->trace_count + process->fragment_count;
}

void up_site_count(const struct up_site *site, struct up_counts *sum)
{
	struct up_site_tally __percpu *tally = READ_ONCE(site->tally);
	int cpu, kind;

	if (!tally)
		return;
	for_each_possible_cpu(cpu) {
		const struct up_counts *part = &per_cpu_ptr(tally, cpu)->counts;

		sum->bypassed += part->bypassed;
		for (kind = 0; kind < UP_EXIT_KINDS; kind++)
			sum->exits[kind] += part->exits[kind];
	}
}

void up_site_count_all(struct up_process *process, struct up_counts *sum)
{
	struct up_site *site;
	unsigned int bucket;

	for_each_site(process, bucket, site)
		up_site_count(site, sum);
}

int up_site_decide(struct up_process *process, const struct up_decide *decide)
{
	struct up_site *site;

	if (decide->flags & ~(UP_DECIDE_DROP | UP_DECIDE_ADD | UP_DECIDE_KNOWN | UP_DECIDE_LINK))
		return -EINVAL;
	site = decide->flags & UP_DECIDE_ADD ? up_site_get(process, decide->site) :
					       up_site_find(process, decide->site);
	if (!site)
		return -ENOENT;
	if (decide->flags & UP_DECIDE_KNOWN)
		WRITE_ONCE(process->announces_sites, false);
	WRITE_ONCE(site->asks_at_link, decide->flags & UP_DECIDE_LINK);
	WRITE_ONCE(site->skip_calls, decide->skip_calls);
	WRITE_ONCE(site->review_samples, decide->review_samples);
	if (decide->flags & UP_DECIDE_DROP) {
		spin_lock(&process->lock);
		up_site_set_trace(process, site, NULL);
		spin_unlock(&process->lock);
	}
	up_event_answered(process, site);
	return 0;
}

int up_site_report(struct up_process *process, struct up_site_counts *query)
{
	struct up_site *site = up_site_find(process, query->site);

	if (query->reserved)
		return -EINVAL;
	if (!site)
		return -ENOENT;
	query->counts = (struct up_counts){ 0 };
	up_site_count(site, &query->counts);
	return 0;
}

static void describe(const struct up_site *site, struct up_site_census *row)
{
	struct up_site_tally __percpu *tally = READ_ONCE(site->tally);
	int cpu;

	*row = (struct up_site_census){
		.site = site->ip,
		.native = READ_ONCE(site->native),
		.timed_runs = READ_ONCE(site->timed_runs),
		.timed_ns = READ_ONCE(site->timed_ns),
		.timed = READ_ONCE(site->timed),
		.nr = READ_ONCE(site->nr),
	};
	up_site_count(site, &row->counts);
	if (tally)
		for_each_possible_cpu(cpu)
			row->links += per_cpu_ptr(tally, cpu)->links;
}

int up_site_census(struct up_process *process, struct up_census *census)
{
	struct up_site_census __user *rows = u64_to_user_ptr(census->sites);
	unsigned int bucket, room = census->count;
	struct up_site_census row;
	struct up_site *site;

	census->count = 0;
	census->cpu_ns = atomic64_read(&process->cpu_ns);
	for_each_site(process, bucket, site) {
		if (census->count == room)
			return 0;
		describe(site, &row);
		if (copy_to_user(rows + census->count++, &row, sizeof(row)))
			return -EFAULT;
	}
	return 0;
}

/* The process has ended, so no site has a trace. */
void up_site_free_all(struct up_process *process)
{
	struct hlist_node *next;
	struct up_site *site;
	unsigned int bucket;

	hash_for_each_safe(process->sites, bucket, next, site, node) {
		free_percpu(site->tally);
		kfree(site);
	}
}
