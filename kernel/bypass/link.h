/* SPDX-License-Identifier: GPL-2.0 */
/* Finds the fragment that goes on where a trace has left. */
#ifndef UP_BYPASS_LINK_H
#define UP_BYPASS_LINK_H

#include "bypass.h"

static __always_inline u32 up_link_hash(const struct up_site *site, const struct up_key *key)
{
	return hash_64((key->ip ^ site->ip << 21) + (key->target << 7) + ((u64)key->link << 32), 32);
}

static __always_inline struct hlist_head *
up_link_bucket(struct up_links *links, const struct up_site *site, const struct up_key *key)
{
	return &links->fragments[up_link_hash(site, key) >> (32 - UP_FRAGMENT_BITS)];
}

static __always_inline struct up_key up_link_key(const struct up_stop *stop, u64 target)
{
	return (struct up_key){
		.ip = stop->ip,
		.target = stop->link & UP_LINK_TARGET ? target : 0,
		.link = stop->link,
	};
}

/* Under RCU or the process's lock, and once the process has a trace with links. */
static __always_inline struct up_trace *
up_link_find(struct up_process *process, const struct up_site *site, const struct up_key *key)
{
	struct up_links *links = READ_ONCE(process->links);
	struct up_trace *trace;

	hlist_for_each_entry_rcu(trace, up_link_bucket(links, site, key), node, true)
		if (trace->key.ip == key->ip && trace->key.target == key->target &&
		    trace->key.link == key->link && trace->site == site)
			break;
	return trace;
}

/* Books a link that is taken. A count that another thread loses only delays a question. */
static __always_inline void up_link_count(struct up_path *path, struct up_trace *next)
{
	path->links++;
	this_cpu_inc(next->tally->links);
	/* Threads count without a lock. */
	data_race(next->runs.hits++);
}

/* Whether the next run of @fragment is one at which it may ask. */
static __always_inline bool up_link_may_ask(const struct up_trace *fragment)
{
	/* An old count only delays a question. */
	return data_race(fragment->runs.hits) % UP_LINK_STRIDE == UP_LINK_STRIDE - 1;
}

struct up_trace *up_link_follow(struct up_thread *thread, struct up_path *path,
				struct up_stop *stop, u64 target, struct pt_regs *regs,
				bool may_go_on);
int up_link_census(struct up_process *process, struct up_link_census *census);

#endif
