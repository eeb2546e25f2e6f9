// SPDX-License-Identifier: GPL-2.0
/* One supervisor's settings and totals. */
#include <linux/module.h>
#include <linux/pid_namespace.h>
#include <linux/slab.h>

#include "bypass.h"

static void session_free(struct work_struct *work)
{
	struct up_session *session = container_of(work, struct up_session, free_work);

	up_event_discard(session);
	xa_destroy(&session->processes);
	put_pid_ns(session->pid_ns);
	free_percpu(session->totals);
	kfree(session);
	/* Unloading drains the workqueue before it frees this code. */
	module_put(THIS_MODULE);
}

void up_session_put(struct up_session *session)
{
	if (refcount_dec_and_test(&session->refs))
		queue_work(up_workqueue, &session->free_work);
}

struct up_session *up_session_create(void)
{
	struct up_session *session = kzalloc(sizeof(*session), GFP_KERNEL);

	if (!session)
		return NULL;
	session->totals = alloc_percpu(struct up_totals);
	if (!session->totals) {
		kfree(session);
		return NULL;
	}
	__module_get(THIS_MODULE);
	refcount_set(&session->refs, 1);
	session->pid_ns = get_pid_ns(task_active_pid_ns(current));
	mutex_init(&session->mutex);
	xa_init_flags(&session->processes, XA_FLAGS_ALLOC1);
	spin_lock_init(&session->lock);
	INIT_LIST_HEAD(&session->threads);
	INIT_LIST_HEAD(&session->events);
	init_waitqueue_head(&session->event_wait);
	init_waitqueue_head(&session->answer_wait);
	INIT_WORK(&session->free_work, session_free);
	return session;
}

int up_session_configure(struct up_session *session, const struct up_config *config)
{
	int err = -EBUSY;

	if (config->version != UP_ABI_VERSION)
		return -EPROTO;
	if ((config->flags & ~UP_CONFIG_HOLD) || !config->window_calls || !config->hot_calls ||
	    !config->rest_ms || config->max_rest_ms < config->rest_ms ||
	    config->near_ns > UP_MAX_NEAR_NS)
		return -EINVAL;
	mutex_lock(&session->mutex);
	if (!session->configured) {
		session->config = *config;
		/* Pairs with up_thread_enrol(). */
		smp_store_release(&session->configured, true);
		err = 0;
	}
	mutex_unlock(&session->mutex);
	return err;
}

u64 up_session_entered(struct up_session *session)
{
	u64 entered = 0;
	int cpu;

	for_each_possible_cpu(cpu)
		entered += per_cpu_ptr(session->totals, cpu)->entered;
	return entered;
}

void up_session_total(struct up_session *session, struct up_totals *totals)
{
	struct up_process *process;
	unsigned long id;
	int cpu, reason;

	totals->entered = up_session_entered(session);
	totals->first_bypassed = READ_ONCE(session->first_bypassed);
	for_each_possible_cpu(cpu) {
		const struct up_totals *part = per_cpu_ptr(session->totals, cpu);

		totals->invalidations += part->invalidations;
		for (reason = 0; reason < UP_DECLINE_KINDS; reason++)
			totals->declined[reason] += part->declined[reason];
	}
	mutex_lock(&session->mutex);
	totals->counts = session->forgotten;
	xa_for_each(&session->processes, id, process)
		up_site_count_all(process, &totals->counts);
	mutex_unlock(&session->mutex);
}

/* A thread that is blocked in a chained call keeps the session until that returns. */
void up_session_close(struct up_session *session)
{
	mutex_lock(&session->mutex);
	up_thread_detach_all(session);
	up_process_unlist_all(session);
	mutex_unlock(&session->mutex);
	wake_up_interruptible_all(&session->answer_wait);
	up_session_put(session);
}
