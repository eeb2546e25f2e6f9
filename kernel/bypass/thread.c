// SPDX-License-Identifier: GPL-2.0
/*
 * The threads that sessions follow, through fork, exec and exit.
 *
 * A thread is referenced by its enrolment, by the hook while it is inside, and
 * by its wake-up while that is queued. Only the thread itself arms or disarms
 * its hook, so neither can race with the program's own use of that mechanism.
 */
#include <linux/sched/task.h>
#include <linux/slab.h>

#include "../core/private.h"
#include "bypass.h"

static DEFINE_HASHTABLE(threads, 12);
static DEFINE_SPINLOCK(threads_lock);

static struct up_thread *find(const struct task_struct *task)
{
	struct up_thread *thread;

	/* Additions go to the front, so a detached predecessor is never found first. */
	hash_for_each_possible_rcu(threads, thread, node, (unsigned long)task)
		if (thread->task == task)
			break;
	return thread;
}

struct up_thread *up_thread_get_current(void)
{
	struct up_thread *thread;

	rcu_read_lock();
	thread = find(current);
	if (thread && !refcount_inc_not_zero(&thread->refs))
		thread = NULL;
	rcu_read_unlock();
	return thread;
}

static void thread_free(struct work_struct *work)
{
	struct up_thread *thread = container_of(work, struct up_thread, free_work);

	timer_delete_sync(&thread->timer);
	spin_lock(&threads_lock);
	hash_del_rcu(&thread->node);
	spin_unlock(&threads_lock);
	if (thread->process)
		up_process_leave(thread->process);
	put_task_struct(thread->task);
	up_session_put(thread->session);
	kfree_rcu(thread, rcu);
}

void up_thread_put(struct up_thread *thread)
{
	if (refcount_dec_and_test(&thread->refs))
		queue_work(up_workqueue, &thread->free_work);
}

static void rest_again(struct up_thread *thread)
{
	const struct up_config *config = &thread->session->config;

	thread->rest_ms = clamp_t(u64, 2ULL * thread->rest_ms, config->rest_ms,
				  config->max_rest_ms);
	mod_timer(&thread->timer, jiffies + msecs_to_jiffies(thread->rest_ms));
}

/* Unhooks the current thread for a while. */
void up_thread_rest(struct up_thread *thread)
{
	up_hook_disarm();
	rest_again(thread);
}

/* Runs in the thread, on its way to user space. */
static void wake(struct callback_head *head)
{
	struct up_thread *thread = container_of(head, struct up_thread, wake);

	WRITE_ONCE(thread->waking, false);
	if (current->ptrace || up_hook_is_foreign()) {
		rest_again(thread);
	} else if (!READ_ONCE(thread->detached) && !test_syscall_work(SYSCALL_USER_DISPATCH)) {
		up_profile_restart(thread);
		up_hook_arm(current);
	}
	up_thread_put(thread);
}

/* TWA_RESUME interrupts no call, so a thread that sleeps wakes when it would anyway. */
static void rest_ended(struct timer_list *timer)
{
	struct up_thread *thread = from_timer(thread, timer, timer);

	spin_lock(&thread->lock);
	if (!thread->detached && !READ_ONCE(thread->waking)) {
		refcount_inc(&thread->refs);
		WRITE_ONCE(thread->waking, true);
		if (up_private(task_work_add)(thread->task, &thread->wake, TWA_RESUME))
			refcount_dec(&thread->refs);
	}
	spin_unlock(&thread->lock);
}

static int follow(struct up_session *session, struct task_struct *task, gfp_t gfp)
{
	struct up_thread *thread = kzalloc(sizeof(*thread), gfp | __GFP_NOWARN);

	if (!thread)
		return -ENOMEM;
	refcount_set(&thread->refs, 1);
	spin_lock_init(&thread->lock);
	timer_setup(&thread->timer, rest_ended, 0);
	init_task_work(&thread->wake, wake);
	INIT_WORK(&thread->free_work, thread_free);

	spin_lock(&session->lock);
	if (session->closed) {
		spin_unlock(&session->lock);
		kfree(thread);
		return -ESHUTDOWN;
	}
	refcount_inc(&session->refs);
	thread->session = session;
	thread->task = get_task_struct(task);
	list_add(&thread->in_session, &session->threads);
	spin_lock(&threads_lock);
	hash_add_rcu(threads, &thread->node, (unsigned long)task);
	spin_unlock(&threads_lock);
	spin_unlock(&session->lock);
	return 0;
}

static void detach(struct up_thread *thread)
{
	bool cancelled;

	lockdep_assert_held(&thread->session->lock);
	if (thread->detached)
		return;
	list_del(&thread->in_session);
	spin_lock_bh(&thread->lock);
	WRITE_ONCE(thread->detached, true);
	cancelled = up_private(task_work_cancel)(thread->task, &thread->wake);
	spin_unlock_bh(&thread->lock);
	if (cancelled)
		up_thread_put(thread);
	up_thread_put(thread);
}

/* Each thread disarms itself at its next call. */
void up_thread_detach_all(struct up_session *session)
{
	struct up_thread *thread, *next;

	spin_lock(&session->lock);
	WRITE_ONCE(session->closed, true);
	list_for_each_entry_safe(thread, next, &session->threads, in_session)
		detach(thread);
	spin_unlock(&session->lock);
}

int up_thread_enrol(struct up_session *session)
{
	struct up_thread *thread;
	bool taken = false;

	/* Pairs with up_session_configure(). */
	if (!smp_load_acquire(&session->configured))
		return -EINVAL;
	thread = up_thread_get_current();
	if (thread) {
		taken = !READ_ONCE(thread->detached) || thread->inside;
		up_thread_put(thread);
	}
	return taken ? -EBUSY : follow(session, current, GFP_KERNEL);
}

/* The rest are tracepoint probes, which run in the task and may not sleep. */

void up_thread_forked(void *data, struct task_struct *parent, struct task_struct *child)
{
	struct up_thread *thread = up_thread_get_current();

	if (!thread)
		return;
	if (!follow(thread->session, child, GFP_ATOMIC))
		up_hook_arm(child);
	up_thread_put(thread);
}

void up_thread_executed(void *data, struct task_struct *task, pid_t old_pid,
			struct linux_binprm *binary)
{
	struct up_thread *thread = up_thread_get_current();

	if (!thread)
		return;
	if (!READ_ONCE(thread->detached)) {
		thread->rest_ms = 0;
		up_hook_arm(current);
	}
	up_thread_put(thread);
}

void up_thread_exited(void *data, struct task_struct *task)
{
	struct up_thread *thread = up_thread_get_current();

	if (!thread)
		return;
	spin_lock(&thread->session->lock);
	detach(thread);
	spin_unlock(&thread->session->lock);
	/* Killed by seccomp or a signal within a chain, it never returns to the hook. */
	if (thread->inside)
		up_thread_put(thread);
	up_thread_put(thread);
}
