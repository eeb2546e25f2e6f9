// SPDX-License-Identifier: GPL-2.0
/*
 * The threads that sessions follow, through fork, exec and exit.
 *
 * A thread is referenced by its enrolment, by the hook while it is inside, and
 * by its wake-up while that is queued. Only the thread itself arms or disarms
 * its hook, so neither can race with the program's own use of that mechanism.
 *
 * A task has at most one thread that is not detached. It may also have older
 * ones, in one of whose chains it can still be blocked.
 */
#include <linux/sched/task.h>
#include <linux/slab.h>

#include "../core/private.h"
#include "hook.h"

DEFINE_HASHTABLE(up_threads, UP_THREAD_BITS);
static DEFINE_SPINLOCK(threads_lock);

static u32 key(const struct task_struct *task)
{
	return (unsigned long)task;
}

static struct up_thread *find(const struct task_struct *task)
{
	struct up_thread *thread;

	/* Additions go to the front, so a detached predecessor is never found first. */
	hash_for_each_possible_rcu(up_threads, thread, node, key(task))
		if (thread->task == task)
			break;
	return thread;
}

struct up_thread *up_thread_get(const struct task_struct *task)
{
	struct up_thread *thread;

	rcu_read_lock();
	thread = find(task);
	if (thread && !refcount_inc_not_zero(&thread->refs))
		thread = NULL;
	rcu_read_unlock();
	return thread;
}

/* Sleeps only if the thread has a process. */
static void thread_free(struct up_thread *thread)
{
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

static void free_work(struct work_struct *work)
{
	thread_free(container_of(to_rcu_work(work), struct up_thread, free_work));
}

/* The hook's quick way takes no reference, so only a task that is exiting spares the wait. */
void up_thread_retire(struct up_thread *thread)
{
	WRITE_ONCE(thread->quick_until, 0);
	WRITE_ONCE(thread->only_counts, false);
	if (READ_ONCE(thread->task->flags) & PF_EXITING)
		queue_work(up_workqueue, &thread->free_work.work);
	else
		queue_rcu_work(up_workqueue, &thread->free_work);
}

/* For the current thread, or a child that has not run yet. */
static void follow_mode(struct up_thread *thread)
{
	enum up_mode mode = READ_ONCE(thread->session->mode);
	bool counted = thread->only_counts;

	thread->only_counts = thread->resting ? mode != UP_MODE_USUAL : mode == UP_MODE_NATIVE;
	thread->quick_until = 0;
	if (!thread->resting || up_hook_is_foreign(thread->task))
		return;
	if (thread->only_counts)
		up_hook_arm(thread->task);
	else if (counted)
		up_hook_disarm();
}

static void rest_again(struct up_thread *thread)
{
	const struct up_config *config = &thread->session->config;
	s64 ms = max_t(s64, 2LL * thread->rest_ms, thread->debt_ns / NSEC_PER_MSEC);

	if (!thread->rest_ms)
		thread->first_debt_ns = max_t(s64, thread->debt_ns, config->rest_ms * NSEC_PER_MSEC);
	thread->resting = true;
	thread->rest_ms = clamp_t(s64, ms, config->rest_ms, config->max_rest_ms);
	mod_timer(&thread->timer, jiffies + msecs_to_jiffies(thread->rest_ms));
	follow_mode(thread);
}

/* Unhooks the current thread for a while. */
void up_thread_rest(struct up_thread *thread)
{
	up_hook_disarm();
	up_pace_rest(thread);
	rest_again(thread);
}

static void arm(struct up_thread *thread)
{
	thread->resting = false;
	up_hook_arm(thread->task);
	follow_mode(thread);
}

static void end_rest(struct up_thread *thread)
{
	if (current->ptrace || up_hook_is_foreign(current) || !up_pace_wake(thread))
		return rest_again(thread);
	up_profile_restart(thread);
	arm(thread);
}

/* Runs in the thread, on its way to user space, when its rest is over or the mode has changed. */
static void wake(struct callback_head *head)
{
	struct up_thread *thread = container_of(head, struct up_thread, wake);

	/* Pairs with up_meter_read(). */
	smp_store_mb(thread->waking, false);
	if (!READ_ONCE(thread->detached)) {
		if (thread->resting && !timer_pending(&thread->timer))
			end_rest(thread);
		else
			follow_mode(thread);
	}
	up_thread_put(thread);
}

/* TWA_RESUME interrupts no call, so a thread that sleeps wakes when it would anyway. */
void up_thread_request_wake(struct up_thread *thread)
{
	spin_lock_bh(&thread->lock);
	if (!thread->detached && !READ_ONCE(thread->waking)) {
		refcount_inc(&thread->refs);
		WRITE_ONCE(thread->waking, true);
		if (up_private(task_work_add)(thread->task, &thread->wake, TWA_RESUME))
			refcount_dec(&thread->refs);
	}
	spin_unlock_bh(&thread->lock);
}

static void rest_ended(struct timer_list *timer)
{
	up_thread_request_wake(container_of(timer, struct up_thread, timer));
}

static bool is_same(struct callback_head *work, void *other)
{
	return work == other;
}

static void detach(struct up_thread *thread)
{
	bool cancelled;

	lockdep_assert_held(&thread->session->lock);
	if (thread->detached)
		return;
	list_del(&thread->in_session);
	thread->session->detached_ns += READ_ONCE(thread->task->se.sum_exec_runtime) -
					thread->followed_at;
	WRITE_ONCE(thread->session->thread_count, thread->session->thread_count - 1);
	spin_lock_bh(&thread->lock);
	WRITE_ONCE(thread->detached, true);
	cancelled = up_private(task_work_cancel_match)(thread->task, is_same, &thread->wake);
	spin_unlock_bh(&thread->lock);
	/* A chain stops for exit work before its next trace, and then sees the flag above. */
	set_tsk_thread_flag(thread->task, TIF_NOTIFY_RESUME);
	if (!thread->session->thread_count)
		wake_up_interruptible(&thread->session->event_wait);
	if (cancelled)
		up_thread_put(thread);
	up_thread_put(thread);
}

/* The thread disarms itself at its next call from user space. */
void up_thread_detach(struct up_thread *thread)
{
	spin_lock(&thread->session->lock);
	detach(thread);
	spin_unlock(&thread->session->lock);
}

void up_thread_detach_all(struct up_session *session)
{
	struct up_thread *thread, *next;

	spin_lock(&session->lock);
	WRITE_ONCE(session->closed, true);
	list_for_each_entry_safe(thread, next, &session->threads, in_session)
		detach(thread);
	spin_unlock(&session->lock);
}

/* Visits the detached threads that have not come out of the hook. @visit may not sleep. */
void up_thread_visit_left(void (*visit)(struct up_thread *thread, void *data), void *data)
{
	struct up_thread *thread;
	unsigned int bucket;

	rcu_read_lock();
	hash_for_each_rcu(up_threads, bucket, thread, node) {
		if (!READ_ONCE(thread->detached) || !refcount_inc_not_zero(&thread->refs))
			continue;
		if (READ_ONCE(thread->inside))
			visit(thread, data);
		up_thread_put(thread);
	}
	rcu_read_unlock();
}

/* EEXIST if the session has the task already, and EBUSY if another has. */
static int vacancy(const struct up_session *session, const struct task_struct *task)
{
	struct up_thread *thread;
	int err = 0;

	rcu_read_lock();
	thread = find(task);
	if (thread && !READ_ONCE(thread->detached))
		err = thread->session == session ? -EEXIST : -EBUSY;
	rcu_read_unlock();
	return err;
}

static int add(struct up_thread *thread, struct up_session *session, struct task_struct *task)
{
	int err;

	lockdep_assert_held(&session->lock);
	if (session->closed)
		return -ESHUTDOWN;
	spin_lock(&threads_lock);
	err = vacancy(session, task);
	if (!err) {
		refcount_inc(&session->refs);
		thread->session = session;
		thread->totals = session->totals;
		thread->task = get_task_struct(task);
		list_add(&thread->in_session, &session->threads);
		WRITE_ONCE(session->thread_count, session->thread_count + 1);
		hash_add_rcu(up_threads, &thread->node, key(task));
	}
	spin_unlock(&threads_lock);
	return err;
}

/* The child has not run yet. A new thread of a process that has traces can use them at once. */
static void start_child(struct up_thread *child, const struct up_thread *parent)
{
	const struct up_process *process = parent->process;

	child->rate = parent->rate;
	if (up_pace_start(child) && !(process && READ_ONCE(process->trace_count) &&
				      same_thread_group(child->task, current))) {
		rest_again(child);
	} else {
		child->debt_ns = 0;
		arm(child);
	}
}

/* With @running, the task may be anywhere, and is asked to arm itself. */
static int follow(struct up_session *session, struct task_struct *task, bool running,
		  const struct up_thread *parent, gfp_t gfp)
{
	struct up_thread *thread = kzalloc(sizeof(*thread), gfp | __GFP_ACCOUNT | __GFP_NOWARN);
	int err;

	if (!thread)
		return -ENOMEM;
	refcount_set(&thread->refs, 1);
	thread->resting = true;
	thread->charged_at = READ_ONCE(task->se.sum_exec_runtime);
	thread->followed_at = thread->charged_at;
	up_chain_init(&thread->chain, task);
	spin_lock_init(&thread->lock);
	timer_setup(&thread->timer, rest_ended, 0);
	init_task_work(&thread->wake, wake);
	INIT_RCU_WORK(&thread->free_work, free_work);

	spin_lock(&session->lock);
	err = add(thread, session, task);
	if (err) {
		kfree(thread);
	} else if (running) {
		/* Either we see it exiting, or up_thread_exited() sees the thread. */
		smp_mb();
		if (READ_ONCE(task->flags) & PF_EXITING) {
			detach(thread);
			err = -ESRCH;
		} else {
			up_thread_request_wake(thread);
		}
	} else if (parent) {
		start_child(thread, parent);
	}
	spin_unlock(&session->lock);
	return err;
}

int up_thread_enrol(struct up_session *session)
{
	int err;

	if (!up_session_is_configured(session))
		return -EINVAL;
	err = follow(session, current, false, NULL, GFP_KERNEL);
	return err == -EEXIST ? -EBUSY : err;
}

/* Follows a task from wherever it is. Does not sleep. */
int up_thread_attach(struct up_session *session, struct task_struct *task)
{
	unsigned int flags = READ_ONCE(task->flags);

	if (flags & UP_PF_NO_USER_CODE)
		return -EOPNOTSUPP;
	if (flags & PF_EXITING)
		return -ESRCH;
	return vacancy(session, task) ?: follow(session, task, true, NULL, GFP_ATOMIC);
}

/* The rest are tracepoint probes, which run in the task and may not sleep. */

void up_thread_forked(void *data, struct task_struct *parent, struct task_struct *child)
{
	struct up_thread *thread = up_thread_get(current);

	if (thread) {
		if (!READ_ONCE(thread->detached))
			follow(thread->session, child, false, thread, GFP_ATOMIC);
		up_thread_put(thread);
	}
	up_cgroup_settle(child);
}

void up_thread_executed(void *data, struct task_struct *task, pid_t old_pid,
			struct linux_binprm *binary)
{
	struct up_thread *thread;

	up_cgroup_settle(current);
	thread = up_thread_get(current);
	if (!thread)
		return;
	if (!READ_ONCE(thread->detached)) {
		up_pace_charge(thread);
		thread->rest_ms = 0;
		/* It takes a call through the hook to leave the former process. */
		if (up_pace_start(thread) && !thread->process)
			rest_again(thread);
		else
			arm(thread);
	}
	up_thread_put(thread);
}

/* do_exit() counts down the live threads, a full barrier, between setting PF_EXITING and this. */
void up_thread_exited(void *data, struct task_struct *task)
{
	struct up_thread *thread;

	rcu_read_lock();
	hash_for_each_possible_rcu(up_threads, thread, node, key(task)) {
		if (thread->task != task || !refcount_inc_not_zero(&thread->refs))
			continue;
		if (!READ_ONCE(thread->detached))
			up_pace_charge(thread);
		up_thread_detach(thread);
		/* Killed by seccomp or a signal within a chain, it never returns to the hook. */
		if (thread->inside)
			up_thread_put(thread);
		/* Most short threads were never hooked, and are not worth waking a worker for. */
		if (thread->process)
			up_thread_put(thread);
		else if (refcount_dec_and_test(&thread->refs))
			thread_free(thread);
	}
	rcu_read_unlock();
}
