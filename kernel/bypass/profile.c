// SPDX-License-Identifier: GPL-2.0
/*
 * Sampling, as struct up_config describes it: finds the sites that another call
 * soon follows, and lets a thread rest when the hook costs more than it gains.
 * The supervisor sets the thresholds and takes the decisions.
 *
 * A site's samples are shared by its threads without a lock. They only steer.
 */
#include <linux/math64.h>
#include <linux/sched/clock.h>

#include "bypass.h"

/* The untimed runs between two timed ones grow from the first of these to the second. */
#define MIN_STRIDE	6
#define MAX_STRIDE	1020
/* Under pacing, a site with too few near samples among this many is not sampled for a while. */
#define FAR_SAMPLES	64
#define MIN_NEAR	8
/* That while grows from the first of these calls, each time, up to the second. */
#define MIN_FAR_SKIP	1024
#define MAX_FAR_SKIP	65536
/* A site of a quiet process looks at the clock once in this many calls. */
#define QUIET_SKIP_CALLS	128

void up_profile_restart(struct up_thread *thread)
{
	thread->coarse = thread->session->config.coarse_calls;
	thread->timed_site = NULL;
	thread->stage_calls = 0;
	thread->stage_near = 0;
	thread->bypassed = 0;
}

/* Returns whether the sample is near. */
static bool add_sample(struct up_site *site, u64 ns, const struct up_config *config)
{
	site->samples.count++;
	if (ns > config->near_ns)
		return false;
	site->samples.near++;
	site->samples.near_ns += ns;
	return true;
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

static bool keeps_hook(struct up_thread *thread, const struct up_config *config)
{
	unsigned int answers = READ_ONCE(thread->process->answers);
	bool profits = 100ULL * thread->bypassed >= (u64)config->keep_percent * thread->stage_calls;
	bool was_answered = answers != thread->answers;

	if (profits)
		thread->rest_ms = 0;
	thread->answers = answers;
	return profits || was_answered;
}

/* Near samples soon make their site ask, and the answer ends them one way or the other. */
static bool keeps_paced_hook(struct up_thread *thread)
{
	const struct up_process *process = thread->process;
	unsigned int installs = READ_ONCE(process->installs);
	bool has_grown = installs != thread->installs;
	bool profits = thread->bypassed > div64_u64(thread->stage_calls * READ_ONCE(process->call_ns),
						    READ_ONCE(process->gain_ns) + 1);

	thread->installs = installs;
	return thread->debt_ns <= 0 || profits || has_grown ||
	       thread->stage_near >= thread->stage_calls / 4;
}

/* A thread keeps its hook while it profits, or while its process is still learning. */
static noinline bool end_window(struct up_thread *thread, const struct up_config *config)
{
	bool stays;

	up_pace_end_window(thread);
	stays = thread->session->pace.enabled ? keeps_paced_hook(thread) : keeps_hook(thread, config);
	thread->stage_calls = 0;
	thread->stage_near = 0;
	thread->bypassed = 0;
	return stays || atomic_read(&thread->process->questions);
}

static void sample_gap(struct up_thread *thread, const struct up_config *config)
{
	struct up_process *process = thread->process;
	struct up_site *site = thread->timed_site;

	thread->timed_site = NULL;
	this_cpu_inc(thread->session->times->sampled);
	if (rcu_access_pointer(site->trace))
		return;
	if (!thread->session->pace.enabled && ++process->window_calls >= config->window_calls) {
		process->window_calls = 0;
		process->window++;
	}
	if (site->window != process->window) {
		site->window = process->window;
		site->samples = (struct up_samples){ 0 };
	}
	thread->stage_near += add_sample(site, local_clock() - thread->timed_at, config);
	if (thread->session->pace.enabled && site->samples.near < MIN_NEAR &&
	    site->samples.count >= FAR_SAMPLES) {
		site->samples = (struct up_samples){ 0 };
		site->far_skip = clamp_t(u32, 4 * site->far_skip, MIN_FAR_SKIP, MAX_FAR_SKIP);
		WRITE_ONCE(site->skip_calls, site->far_skip);
	}
}

/* At each entry from user space. Returns whether to look at the call's site. */
bool up_profile_entry(struct up_thread *thread)
{
	const struct up_config *config = &thread->session->config;
	bool stays = true;

	if (thread->timed_site)
		sample_gap(thread, config);
	thread->stage_calls++;
	thread->entered++;
	if (thread->coarse)
		stays = count_coarse(thread, config);
	else if (thread->stage_calls >= config->window_calls)
		stays = end_window(thread, config);
	if (!stays)
		up_thread_rest(thread);
	return stays && !thread->coarse;
}

/* As up_site_skip(), which a quiet process's sites are made to do. */
static bool skip(struct up_process *process, struct up_site *site, unsigned int nr)
{
	if (!READ_ONCE(site->skip_calls) && up_pace_is_quiet(process))
		WRITE_ONCE(site->skip_calls, QUIET_SKIP_CALLS);
	return up_site_skip(site, nr);
}

/* Whether the chain should make this site's call, to follow it or to time it. */
bool up_profile_wants(struct up_process *process, struct up_site *site, unsigned int nr)
{
	return rcu_access_pointer(site->trace) || !skip(process, site, nr);
}

static noinline void ask(struct up_thread *thread, struct up_site *site, enum up_event_kind kind)
{
	up_event_ask(thread, site, &(struct up_cause){ .kind = kind });
}

/* Gives the supervisor a chance to install what it knows from an earlier run. */
static noinline void announce(struct up_thread *thread, struct up_site *site)
{
	/* One question at a time, so that a process of no interest asks only once. */
	if (site->was_announced || atomic_read(&thread->process->questions))
		return;
	site->was_announced = true;
	ask(thread, site, UP_EVENT_NEW);
}

/* A call is about to return to a site that has no trace. */
void up_profile_return(struct up_thread *thread, struct up_site *site, unsigned int nr)
{
	if (skip(thread->process, site, nr))
		return;
	up_site_count_native(site, nr);
	if (unlikely(READ_ONCE(thread->process->announces_sites)))
		announce(thread, site);
	if (site->samples.near >= thread->session->config.hot_calls) {
		ask(thread, site, UP_EVENT_HOT);
	} else {
		thread->quick_until = 0;
		thread->timed_site = site;
		thread->timed_at = local_clock();
	}
	if (rcu_access_pointer(site->trace))
		/* A thread that was held has its trace now. */
		data_race(site->native--);
}

/*
 * New code is timed often, if a review awaits it. The strides vary or are one less
 * than a prime, so that the sites of a loop take turns.
 */
static void choose_stride(struct up_thread *thread, bool is_reviewed)
{
	unsigned int installs = READ_ONCE(thread->process->installs);

	if (installs != thread->timed_installs)
		thread->stride = MIN_STRIDE;
	else if (!is_reviewed)
		thread->stride = min_t(u32, 4 * thread->stride + 2, UP_MAX_CHAIN - 3);
	else if (thread->stride < MAX_STRIDE)
		thread->stride += thread->stride / 8 + 1;
	else
		thread->stride = MAX_STRIDE + (thread->stride + 1 - MAX_STRIDE) % 16;
	thread->timed_installs = installs;
	thread->until_timed = thread->stride;
}

/* A path from the site took @ns. */
void up_profile_run(struct up_thread *thread, struct up_site *site, u64 ns, bool reached_call)
{
	u32 review = READ_ONCE(site->review_samples), runs = thread->stride + 1;

	WRITE_ONCE(site->timed, READ_ONCE(site->timed) + 1);
	WRITE_ONCE(site->timed_runs, READ_ONCE(site->timed_runs) + runs);
	WRITE_ONCE(site->timed_ns,
		   READ_ONCE(site->timed_ns) + runs * min(ns, thread->session->pace.clip_ns));
	choose_stride(thread, review);
	if (!review || !rcu_access_pointer(site->trace) ||
	    !(reached_call || thread->session->is_extended))
		return;
	add_sample(site, ns, &thread->session->config);
	if (site->samples.count >= review)
		ask(thread, site, UP_EVENT_REVIEW);
}
