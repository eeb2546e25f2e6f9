// SPDX-License-Identifier: GPL-2.0
/*
 * Sampling, as struct up_config describes it: finds the sites that another call
 * soon follows, and lets a thread rest when the hook costs more than it gains.
 * The supervisor sets the thresholds and takes the decisions.
 *
 * A site's samples are shared by its threads without a lock. They only steer.
 */
#include <linux/sched/clock.h>

#include "bypass.h"

void up_profile_restart(struct up_thread *thread)
{
	thread->coarse = thread->session->config.coarse_calls;
	thread->timed_site = NULL;
	thread->stage_calls = 0;
	thread->bypassed = 0;
}

static void add_sample(struct up_site *site, u64 ns, const struct up_config *config)
{
	site->samples.count++;
	if (ns <= config->near_ns) {
		site->samples.near++;
		site->samples.near_ns += ns;
	}
}

/* The coarse stage only counts. Returns whether the thread stays armed. */
static bool count_coarse(struct up_thread *thread, const struct up_config *config)
{
	if (thread->stage_calls == 1)
		thread->stage_start = local_clock();
	if (thread->stage_calls < config->coarse_calls)
		return true;
	thread->coarse = false;
	thread->stage_calls = 0;
	return local_clock() - thread->stage_start <= config->coarse_ns;
}

/* A thread keeps its hook while it profits, or while its process is still learning. */
static bool end_window(struct up_thread *thread, const struct up_config *config)
{
	struct up_process *process = thread->process;
	unsigned int answers = READ_ONCE(process->answers);
	bool profits = 100ULL * thread->bypassed >= (u64)config->keep_percent * thread->stage_calls;
	bool learning = atomic_read(&process->questions) || answers != thread->answers;

	if (profits)
		thread->rest_ms = 0;
	thread->answers = answers;
	thread->stage_calls = 0;
	thread->bypassed = 0;
	return profits || learning;
}

static void sample_gap(struct up_thread *thread, const struct up_config *config)
{
	struct up_process *process = thread->process;
	struct up_site *site = thread->timed_site;

	thread->timed_site = NULL;
	if (rcu_access_pointer(site->trace))
		return;
	if (++process->window_calls >= config->window_calls) {
		process->window_calls = 0;
		process->window++;
	}
	if (site->window != process->window) {
		site->window = process->window;
		site->samples = (struct up_samples){ 0 };
	}
	add_sample(site, local_clock() - thread->timed_at, config);
}

/* At each entry from user space. Returns whether to look at the call's site. */
bool up_profile_entry(struct up_thread *thread)
{
	const struct up_config *config = &thread->session->config;
	bool stays = true;

	if (thread->timed_site)
		sample_gap(thread, config);
	thread->stage_calls++;
	if (thread->coarse)
		stays = count_coarse(thread, config);
	else if (thread->stage_calls >= config->window_calls)
		stays = end_window(thread, config);
	if (!stays)
		up_thread_rest(thread);
	return stays && !thread->coarse;
}

static bool is_skipped(struct up_site *site)
{
	u32 left = READ_ONCE(site->skip_calls);

	if (left)
		WRITE_ONCE(site->skip_calls, left - 1);
	return left;
}

/* Whether the chain should make this site's call, to follow it or to time it. */
bool up_profile_wants(struct up_site *site)
{
	return rcu_access_pointer(site->trace) || !is_skipped(site);
}

/* Gives the supervisor a chance to install what it knows from an earlier run. */
static noinline void greet(struct up_thread *thread, struct up_site *site, unsigned int nr)
{
	/* One question at a time, so that a process of no interest asks only once. */
	if (site->greeted || atomic_read(&thread->process->questions))
		return;
	site->greeted = true;
	site->nr = nr;
	up_event_ask(thread, site, UP_EVENT_NEW, 0, 0);
}

/* A call is about to return to a site that has no trace. */
void up_profile_return(struct up_thread *thread, struct up_site *site, unsigned int nr)
{
	if (is_skipped(site))
		return;
	if (unlikely(READ_ONCE(thread->process->greets)))
		greet(thread, site, nr);
	if (site->samples.near >= thread->session->config.hot_calls) {
		site->nr = nr;
		up_event_ask(thread, site, UP_EVENT_HOT, 0, 0);
		return;
	}
	thread->timed_site = site;
	thread->timed_at = local_clock();
}

/* The site's trace reached a call in @ns. */
void up_profile_run(struct up_thread *thread, struct up_site *site, u64 ns)
{
	u32 review = READ_ONCE(site->review_samples);

	if (!review || !rcu_access_pointer(site->trace))
		return;
	add_sample(site, ns, &thread->session->config);
	if (site->samples.count >= review)
		up_event_ask(thread, site, UP_EVENT_REVIEW, 0, 0);
}
