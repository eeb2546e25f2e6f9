// SPDX-License-Identifier: GPL-2.0
/*
 * Keeps each thread in the session that watches its cgroup.
 *
 * A watch is a path, since systemd makes a unit's cgroup afresh at each start.
 * A child is born into its parent's session, so only a change of cgroup needs
 * work. The kernel reports a migration with interrupts off, and a scan of all
 * threads follows it. Until that ends, a task that forks or executes is looked
 * at there and then, so a program is never in the wrong session from its start.
 */
#include <linux/cgroup.h>
#include <linux/nsproxy.h>
#include <linux/sched/signal.h>
#include <linux/sched/task.h>
#include <linux/slab.h>

#include "bypass.h"

/* A later pass catches the threads that moved or were born during the one before. */
#define MAX_PASSES	4

static DEFINE_SPINLOCK(watch_lock);	/* with interrupts off, for these: */
static LIST_HEAD(watchers);
static char path_buffer[PATH_MAX];

static atomic_t scans_due;

/* The session that watches the nearest cgroup at or above @path. */
static struct up_session *match(const char *path)
{
	struct up_session *session, *nearest = NULL;
	size_t longest = 0;

	lockdep_assert_held(&watch_lock);
	list_for_each_entry(session, &watchers, watching) {
		size_t length = strlen(session->cgroup);

		if (length > longest && !strncmp(path, session->cgroup, length) &&
		    (length == 1 || path[length] == '/' || !path[length])) {
			nearest = session;
			longest = length;
		}
	}
	return nearest;
}

static struct up_session *watcher_get(struct cgroup *cgroup)
{
	struct up_session *session = NULL;
	unsigned long flags;

	spin_lock_irqsave(&watch_lock, flags);
	if (cgroup_path(cgroup, path_buffer, sizeof(path_buffer)) > 0)
		session = match(path_buffer);
	if (session)
		refcount_inc(&session->refs);
	spin_unlock_irqrestore(&watch_lock, flags);
	return session;
}

static void watcher_put(struct up_session *session)
{
	if (session)
		up_session_put(session);
}

/* The task's thread, if a session has it for the sake of its cgroup. */
static struct up_thread *member_get(const struct task_struct *task)
{
	struct up_thread *thread = up_thread_get(task);

	if (thread && (READ_ONCE(thread->detached) || !READ_ONCE(thread->session->cgroup))) {
		up_thread_put(thread);
		return NULL;
	}
	return thread;
}

/* Gives the task to @session, which may be none. Returns whether that was a change. */
static bool assign(struct task_struct *task, struct up_session *session)
{
	struct up_thread *thread = member_get(task);
	bool left = thread && thread->session != session;

	if (left)
		up_thread_detach(thread);
	if (thread)
		up_thread_put(thread);
	/* A supervisor must never wait for its own answer. */
	if (!session || task_tgid(task) == session->watcher)
		return left;
	return !up_thread_attach(session, task) || left;
}

static bool scan_once(void)
{
	struct task_struct *process, *task;
	struct up_session *session = NULL;
	struct cgroup *last = NULL;
	bool changed = false;

	rcu_read_lock();
	for_each_process_thread(process, task) {
		struct cgroup *cgroup;

		if (READ_ONCE(task->flags) & (PF_KTHREAD | PF_EXITING))
			continue;
		cgroup = task_dfl_cgroup(task);
		if (cgroup != last) {
			watcher_put(session);
			session = watcher_get(cgroup);
			last = cgroup;
		}
		changed |= assign(task, session);
	}
	rcu_read_unlock();
	watcher_put(session);
	return changed;
}

static void scan(struct work_struct *work)
{
	unsigned int pass;

	for (pass = 0; pass < MAX_PASSES && scan_once(); pass++)
		cond_resched();
	atomic_dec(&scans_due);
}

static DECLARE_WORK(scan_work, scan);

void up_cgroup_rescan(void)
{
	if (list_empty(&watchers))
		return;
	atomic_inc(&scans_due);
	if (!queue_work(up_workqueue, &scan_work))
		atomic_dec(&scans_due);
}

/* @task is the current one at exec, or its child before that first runs. */
void up_cgroup_settle(struct task_struct *task)
{
	struct up_session *session;

	if (list_empty(&watchers))
		return;
	rcu_read_lock();
	/* They differ after CLONE_INTO_CGROUP. */
	if (atomic_read(&scans_due) || task_dfl_cgroup(task) != task_dfl_cgroup(current)) {
		session = watcher_get(task_dfl_cgroup(task));
		assign(task, session);
		watcher_put(session);
	}
	rcu_read_unlock();
}

static bool has_member(struct task_struct *process)
{
	struct up_thread *thread = NULL;
	struct task_struct *task;

	rcu_read_lock();
	for_each_thread(process, task) {
		thread = member_get(task);
		if (thread) {
			up_thread_put(thread);
			break;
		}
	}
	rcu_read_unlock();
	return thread;
}

/* A tracepoint probe. It runs after the move, with interrupts off. */
void up_cgroup_moved(void *data, struct cgroup *to, const char *path, struct task_struct *task,
		     bool whole_process)
{
	unsigned long flags;
	bool watched;

	spin_lock_irqsave(&watch_lock, flags);
	watched = match(path);
	spin_unlock_irqrestore(&watch_lock, flags);
	if (watched || atomic_read(&scans_due) || has_member(task))
		up_cgroup_rescan();
}

/* Takes over @path if it succeeds. */
static int add_watch(struct up_session *session, const char *path)
{
	struct up_session *other;
	int err = 0;

	lockdep_assert_held(&session->mutex);
	if (session->closed)
		return -ESHUTDOWN;
	spin_lock_irq(&watch_lock);
	other = match(path);
	if (session->cgroup || (other && !strcmp(other->cgroup, path))) {
		err = -EBUSY;
	} else {
		session->watcher = get_pid(task_tgid(current));
		WRITE_ONCE(session->cgroup, path);
		list_add(&session->watching, &watchers);
	}
	spin_unlock_irq(&watch_lock);
	return err;
}

int up_cgroup_watch(struct up_session *session, const struct up_cgroup *cgroup)
{
	int err = -EINVAL;
	char *path;

	if (!up_session_is_configured(session))
		return -EINVAL;
	/* There the caller's paths are not ours. */
	if (current->nsproxy->cgroup_ns != init_task.nsproxy->cgroup_ns)
		return -EXDEV;
	path = strndup_user(u64_to_user_ptr(cgroup->path), UP_MAX_CGROUP_PATH);
	if (IS_ERR(path))
		return PTR_ERR(path);
	if (path[0] == '/' && (!path[1] || path[strlen(path) - 1] != '/')) {
		mutex_lock(&session->mutex);
		err = add_watch(session, path);
		mutex_unlock(&session->mutex);
	}
	if (err) {
		kfree(path);
		return err;
	}
	up_cgroup_rescan();
	flush_work(&scan_work);
	return 0;
}

void up_cgroup_unwatch(struct up_session *session)
{
	lockdep_assert_held(&session->mutex);
	spin_lock_irq(&watch_lock);
	list_del_init(&session->watching);
	spin_unlock_irq(&watch_lock);
}
