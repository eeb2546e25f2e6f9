// SPDX-License-Identifier: GPL-2.0
/* One supervisor's settings and totals, and the switch that stops them all. */
#include <linux/module.h>
#include <linux/pid_namespace.h>
#include <linux/slab.h>

#include "../core/lockdown.h"
#include "bypass.h"

static DEFINE_MUTEX(sessions_mutex);	/* for configuring, and for these: */
static LIST_HEAD(running);
static bool off;

static void session_free(struct work_struct *work)
{
	struct up_session *session = container_of(work, struct up_session, free_work);

	up_event_discard(session);
	xa_destroy(&session->processes);
	xa_destroy(&session->images);
	put_pid_ns(session->pid_ns);
	put_pid(session->watcher);
	kfree(session->cgroup);
	free_percpu(session->totals);
	free_percpu(session->times);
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
	session->times = alloc_percpu(struct up_times);
	if (!session->totals || !session->times) {
		free_percpu(session->totals);
		free_percpu(session->times);
		kfree(session);
		return NULL;
	}
	__module_get(THIS_MODULE);
	refcount_set(&session->refs, 1);
	session->pid_ns = get_pid_ns(task_active_pid_ns(current));
	mutex_init(&session->mutex);
	xa_init_flags(&session->processes, XA_FLAGS_ALLOC1);
	xa_init(&session->images);
	spin_lock_init(&session->lock);
	INIT_LIST_HEAD(&session->running);
	INIT_LIST_HEAD(&session->watching);
	INIT_LIST_HEAD(&session->threads);
	INIT_LIST_HEAD(&session->events);
	init_waitqueue_head(&session->event_wait);
	init_waitqueue_head(&session->answer_wait);
	INIT_WORK(&session->free_work, session_free);
	return session;
}

int up_session_pace(struct up_session *session, const struct up_pace *pace)
{
	int err = -EBUSY;

	if (pace->enabled > 1 || pace->free_starts > INT_MAX ||
	    (pace->start_ns | pace->call_ns | pace->gain_ns | pace->hook_ns | pace->clip_ns) >=
	    UP_MAX_PACE_NS)
		return -EINVAL;
	mutex_lock(&sessions_mutex);
	if (!session->configured && !session->is_extended) {
		session->pace = *pace;
		session->is_extended = true;
		atomic_set(&session->free_starts, pace->free_starts);
		err = 0;
	}
	mutex_unlock(&sessions_mutex);
	return err;
}

int up_session_configure(struct up_session *session, const struct up_config *config)
{
	int err = -EBUSY;

	if (config->version != UP_ABI_VERSION)
		return -EPROTO;
	if ((config->flags & ~(UP_CONFIG_HOLD | UP_CONFIG_ANNOUNCE)) || !config->window_calls ||
	    !config->hot_calls || !config->rest_ms || config->max_rest_ms < config->rest_ms ||
	    config->near_ns > UP_MAX_NEAR_NS)
		return -EINVAL;
	if (up_lockdown_objects_to_traces())
		return -EPERM;
	mutex_lock(&sessions_mutex);
	if (off) {
		err = -ESHUTDOWN;
	} else if (!session->configured) {
		session->config = *config;
		list_add(&session->running, &running);
		/* Pairs with up_session_is_configured(). */
		smp_store_release(&session->configured, true);
		err = 0;
	}
	mutex_unlock(&sessions_mutex);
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
	totals->threads = READ_ONCE(session->thread_count);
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

static void stop(struct up_session *session)
{
	lockdep_assert_held(&sessions_mutex);
	list_del_init(&session->running);
	mutex_lock(&session->mutex);
	up_cgroup_unwatch(session);
	up_thread_detach_all(session);
	up_process_unlist_all(session);
	mutex_unlock(&session->mutex);
	wake_up_interruptible_all(&session->answer_wait);
	wake_up_interruptible_all(&session->event_wait);
}

void up_session_switch(bool on)
{
	mutex_lock(&sessions_mutex);
	WRITE_ONCE(off, !on);
	while (off && !list_empty(&running))
		stop(list_first_entry(&running, struct up_session, running));
	mutex_unlock(&sessions_mutex);
	/* A trace runs with preemption off. */
	if (!on)
		synchronize_rcu_expedited();
}

bool up_session_is_off(void)
{
	return READ_ONCE(off);
}

/* A thread that is blocked in a chained call keeps the session until that returns. */
void up_session_close(struct up_session *session)
{
	if (up_session_is_configured(session)) {
		mutex_lock(&sessions_mutex);
		stop(session);
		mutex_unlock(&sessions_mutex);
		/* Its threads may lie in a cgroup that another session watches. */
		up_cgroup_rescan();
	}
	up_session_put(session);
}
