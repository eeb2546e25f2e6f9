// SPDX-License-Identifier: GPL-2.0
/*
 * Pacing, as struct up_pace describes it, and the threads' times. A thread's
 * figures are its own, so nothing here takes a lock.
 */
#include <linux/jiffies.h>
#include <linux/math64.h>
#include <linux/sched/clock.h>

#include "../core/private.h"
#include "bypass.h"

/* A thread may save up for this many windows in which it gains nothing. */
#define SPARE_WINDOWS	4
/* With UP_MAX_PACE_NS, these keep every sum within 63 bits. */
#define MAX_COUNT	(1ULL << 23)
#define MAX_DEBT_NS	(1LL << 50)

static void add_debt(struct up_thread *thread, s64 ns)
{
	const struct up_session *session = thread->session;
	u64 window = min_t(u64, session->config.window_calls, MAX_COUNT);
	s64 credit = SPARE_WINDOWS * session->pace.call_ns * window;

	thread->debt_ns = clamp(thread->debt_ns + ns, -credit, MAX_DEBT_NS);
}

static void count_unhooked(struct up_thread *thread, u64 ns)
{
	struct up_times __percpu *times = thread->session->times;

	this_cpu_add(times->unhooked_ns, ns);
	if (thread->rate.calls && thread->rate.ns >= thread->rate.calls) {
		this_cpu_add(times->rated_ns, ns);
		this_cpu_add(times->unhooked_calls,
			     mul_u64_u64_div_u64(ns, thread->rate.calls, thread->rate.ns));
	}
}

/*
 * The current thread's CPU time. Asking the scheduler makes it reconsider its choice,
 * which at each exit and exec would add context switches to a pipeline. So for a
 * resting thread this estimates what the scheduler has not booked, at most a tick.
 */
static u64 cpu_time(const struct up_thread *thread)
{
	u64 booked = READ_ONCE(current->se.sum_exec_runtime), since = 0;

	if (!thread->resting)
		return up_private(task_sched_runtime)(current);
#ifdef CONFIG_SCHED_INFO
	since = local_clock() - READ_ONCE(current->sched_info.last_arrival);
#endif
	return clamp(READ_ONCE(current->se.prev_sum_exec_runtime) + since, booked,
		     booked + TICK_NSEC);
}

/* Books the current thread's time and calls since this was last called. Does not sleep. */
void up_pace_charge(struct up_thread *thread)
{
	const struct up_pace *pace = &thread->session->pace;
	struct up_process *process = thread->process;
	u64 entered = thread->entered, bypassed = thread->chained, now, ns;

	if (!thread->session->is_extended)
		return;
	now = max(cpu_time(thread), thread->charged_at);
	ns = now - thread->charged_at;
	thread->charged_at = now;
	thread->entered = 0;
	thread->chained = 0;

	this_cpu_add(thread->session->times->cpu_ns, ns);
	/* Before it is first hooked, a thread has had no rest to speak of. */
	if (thread->resting && thread->rest_ms) {
		count_unhooked(thread, ns);
	} else if (!thread->resting) {
		thread->window.calls += entered + bypassed;
		thread->window.ns += ns - min(entered * pace->hook_ns, ns / 2);
	}
	if (process)
		atomic64_add(ns, &process->cpu_ns);
	if (pace->enabled) {
		u64 call_ns = process ? READ_ONCE(process->call_ns) : pace->call_ns;
		u64 gain_ns = process ? READ_ONCE(process->gain_ns) : 0;

		add_debt(thread, min(entered, MAX_COUNT) * call_ns -
				 min(bypassed, MAX_COUNT) * gain_ns - ns);
	}
}

/* Books a window of calls. Only the latest gives the thread's rate, since the first holds its start. */
void up_pace_end_window(struct up_thread *thread)
{
	up_pace_charge(thread);
	thread->rate = thread->window;
	thread->window = (struct up_rate){ 0 };
}

/*
 * Books the current thread's time before a rest. A quiet process's supervisor has
 * charged it for the hook already, so the thread owes no more than the quiet lasts.
 */
void up_pace_rest(struct up_thread *thread)
{
	struct up_process *process = thread->process;
	u64 window = min_t(u64, thread->session->config.window_calls, MAX_COUNT);
	s64 quiet_ns = process ? READ_ONCE(process->quiet_until) - local_clock() : 0;

	up_pace_charge(thread);
	if (quiet_ns > 0)
		thread->debt_ns = min(thread->debt_ns,
				      max_t(s64, quiet_ns, window * READ_ONCE(process->call_ns)));
}

/* Whether a new thread, or a new program, has to start with a rest. */
bool up_pace_start(struct up_thread *thread)
{
	struct up_session *session = thread->session;

	this_cpu_inc(session->times->starts);
	if (!session->pace.enabled || atomic_dec_if_positive(&session->free_starts) >= 0)
		thread->debt_ns = 0;
	else
		thread->debt_ns = session->pace.start_ns;
	return thread->debt_ns;
}

/* Whether the current thread, whose rest has run out, may be hooked again. */
bool up_pace_wake(struct up_thread *thread)
{
	up_pace_charge(thread);
	this_cpu_inc(thread->session->times->wakes);
	/* A thread that has paid most of its debt need not wait for the little that is left. */
	if (thread->debt_ns > thread->first_debt_ns / 4)
		return false;
	if (thread->session->pace.enabled)
		thread->rest_ms = 0;
	return true;
}

int up_pace_steer(struct up_process *process, const struct up_steer *steer)
{
	if (steer->reserved ||
	    (steer->call_ns | steer->gain_ns | steer->quiet_ns) >= UP_MAX_PACE_NS)
		return -EINVAL;
	WRITE_ONCE(process->call_ns, steer->call_ns);
	WRITE_ONCE(process->gain_ns, steer->gain_ns);
	WRITE_ONCE(process->quiet_until, steer->quiet_ns ? local_clock() + steer->quiet_ns : 0);
	return 0;
}

bool up_pace_is_quiet(struct up_process *process)
{
	u64 until = READ_ONCE(process->quiet_until);

	if (likely(!until))
		return false;
	if (local_clock() < until)
		return true;
	cmpxchg(&process->quiet_until, until, 0);
	return false;
}

void up_pace_times(struct up_session *session, struct up_times *times)
{
	int cpu;

	times->entered = up_session_entered(session);
	for_each_possible_cpu(cpu) {
		const struct up_times *part = per_cpu_ptr(session->times, cpu);

		times->cpu_ns += part->cpu_ns;
		times->unhooked_ns += part->unhooked_ns;
		times->rated_ns += part->rated_ns;
		times->unhooked_calls += part->unhooked_calls;
		times->starts += part->starts;
		times->sampled += part->sampled;
		times->wakes += part->wakes;
		times->counted += part->counted;
	}
}
