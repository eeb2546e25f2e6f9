// SPDX-License-Identifier: GPL-2.0
/* Switches a session between its modes, and reads its work and time, as struct up_meter says. */
#include "../core/private.h"
#include "bypass.h"

static void read_calls(struct up_session *session, struct up_meter *meter)
{
	struct up_totals totals = {};
	int cpu;

	up_session_total(session, &totals);
	meter->entered = totals.entered;
	meter->bypassed = totals.counts.bypassed;
	meter->counted = 0;
	for_each_possible_cpu(cpu)
		meter->counted += per_cpu_ptr(session->times, cpu)->counted;
}

int up_meter_read(struct up_session *session, struct up_meter *meter)
{
	struct up_thread *thread;
	bool is_new;

	if (meter->mode >= UP_MODES || !up_session_is_configured(session))
		return -EINVAL;
	read_calls(session, meter);
	spin_lock(&session->lock);
	is_new = meter->mode != session->mode;
	/* Pairs with the wake-up of a thread, which may be under way already. */
	smp_store_mb(session->mode, meter->mode);
	meter->threads = session->thread_count;
	meter->cpu_ns = session->detached_ns;
	list_for_each_entry(thread, &session->threads, in_session) {
		meter->cpu_ns += up_private(task_sched_runtime)(thread->task) - thread->followed_at;
		if (is_new)
			up_thread_request_wake(thread);
	}
	spin_unlock(&session->lock);
	return 0;
}
