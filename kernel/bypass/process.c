// SPDX-License-Identifier: GPL-2.0
/*
 * One address space in a session. It ends with its last thread, and stays listed
 * for the sake of its counts until the supervisor forgets it.
 */
#include <linux/memcontrol.h>
#include <linux/sched/mm.h>
#include <linux/slab.h>

#include "bypass.h"

/* Freeing a process that runs on can take for ever, and up_workqueue has to be flushed. */
static struct workqueue_struct *freeing;

static void process_free(struct work_struct *work)
{
	struct up_process *process = container_of(work, struct up_process, free_work);

	up_code_release(process);
	up_site_free_all(process);
	xa_destroy(&process->generated);
	kvfree(process->links);
	kfree(process->last_event);
	mmdrop(process->mm);
	up_session_put(process->session);
	kfree(process);
}

void up_process_put(struct up_process *process)
{
	if (refcount_dec_and_test(&process->refs))
		queue_work(freeing, &process->free_work);
}

struct mem_cgroup *up_process_begin_charge(struct up_process *process)
{
	return set_active_memcg(get_mem_cgroup_from_mm(process->mm));
}

void up_process_end_charge(struct mem_cgroup *former)
{
	mem_cgroup_put(set_active_memcg(former));
}

static struct up_process *process_create(struct up_session *session)
{
	struct up_process *process = kzalloc(sizeof(*process), UP_GFP_PROCESS);

	lockdep_assert_held(&session->mutex);
	if (!process)
		return NULL;
	if (xa_alloc_cyclic(&session->processes, &process->id, process, xa_limit_32b,
			    &session->next_id, GFP_KERNEL | __GFP_NOWARN) < 0) {
		kfree(process);
		return NULL;
	}
	refcount_set(&process->refs, 1);
	refcount_inc(&session->refs);
	process->session = session;
	mmgrab(current->mm);
	process->mm = current->mm;
	process->announces_sites = session->config.flags & UP_CONFIG_ANNOUNCE;
	process->call_ns = session->pace.call_ns;
	process->gain_ns = session->pace.gain_ns;
	spin_lock_init(&process->lock);
	xa_init(&process->generated);
	mutex_init(&process->code_mutex);
	INIT_WORK(&process->free_work, process_free);
	hash_add(session->by_mm, &process->by_mm, (unsigned long)process->mm);
	return process;
}

/* Adds the current thread to the process of its address space. */
struct up_process *up_process_join(struct up_session *session)
{
	struct up_process *process;

	mutex_lock(&session->mutex);
	hash_for_each_possible(session->by_mm, process, by_mm, (unsigned long)current->mm)
		if (process->mm == current->mm)
			break;
	if (!process && !session->closed)
		process = process_create(session);
	if (process) {
		process->threads++;
		refcount_inc(&process->refs);
	}
	mutex_unlock(&session->mutex);
	return process;
}

/* From now on the process has no traces. */
void up_process_end(struct up_process *process)
{
	spin_lock(&process->lock);
	process->ended = true;
	up_site_drop_all(process);
	spin_unlock(&process->lock);
}

static void unlist(struct up_process *process)
{
	struct up_session *session = process->session;

	lockdep_assert_held(&session->mutex);
	if (xa_erase(&session->processes, process->id)) {
		up_site_count_all(process, &session->forgotten);
		up_process_put(process);
	}
}

void up_process_leave(struct up_process *process)
{
	struct up_session *session = process->session;

	mutex_lock(&session->mutex);
	if (!--process->threads) {
		hash_del(&process->by_mm);
		up_process_end(process);
		if (!up_event_gone(process))
			unlist(process);
	}
	mutex_unlock(&session->mutex);
	up_process_put(process);
}

struct up_process *up_process_find(struct up_session *session, u32 id)
{
	struct up_process *process;

	mutex_lock(&session->mutex);
	process = xa_load(&session->processes, id);
	if (process)
		refcount_inc(&process->refs);
	mutex_unlock(&session->mutex);
	return process;
}

int up_process_forget(struct up_process *process)
{
	struct up_session *session = process->session;
	int err = -EBUSY;

	mutex_lock(&session->mutex);
	if (!process->threads) {
		unlist(process);
		err = 0;
	}
	mutex_unlock(&session->mutex);
	return err;
}

/* For a session that is closing. */
void up_process_unlist_all(struct up_session *session)
{
	struct up_process *process;
	unsigned long id;

	xa_for_each(&session->processes, id, process) {
		up_process_end(process);
		unlist(process);
	}
}

int __init up_process_init(void)
{
	freeing = alloc_workqueue("underpass_free", WQ_UNBOUND, WQ_MAX_ACTIVE);
	return freeing ? 0 : -ENOMEM;
}

void up_process_exit(void)
{
	destroy_workqueue(freeing);
}
