// SPDX-License-Identifier: GPL-2.0
/* Takes a running process into a session. */
#include <linux/pid.h>
#include <linux/sched/signal.h>

#include "../core/private.h"
#include "bypass.h"

/* A followed thread's offspring are followed, so a second pass finds next to none. */
#define MAX_PASSES	4

/* Returns how many threads are new to the session, or an error. */
static int attach_threads(struct up_session *session, struct task_struct *leader)
{
	struct task_struct *task;
	bool alive = false;
	int added = 0;

	if (leader->flags & PF_KTHREAD)
		return -EOPNOTSUPP;
	for_each_thread(leader, task) {
		int err = up_thread_attach(session, task);

		/* It is exiting, or is a worker that the kernel runs for the process. */
		if (err == -ESRCH || err == -EOPNOTSUPP)
			continue;
		if (err && err != -EEXIST)
			return err;
		alive = true;
		added += !err;
	}
	return alive ? added : -ESRCH;
}

int up_attach_process(struct up_session *session, int pidfd)
{
	unsigned int flags, pass;
	struct pid *pid;
	int added = 1;

	if (!up_session_is_configured(session) || READ_ONCE(session->cgroup))
		return -EINVAL;
	pid = up_private(pidfd_get_pid)(pidfd, &flags);
	if (IS_ERR(pid))
		return PTR_ERR(pid);
	for (pass = 0; pass < MAX_PASSES && added > 0; pass++) {
		struct task_struct *leader;

		rcu_read_lock();
		leader = pid_task(pid, PIDTYPE_TGID);
		added = leader ? attach_threads(session, leader) : -ESRCH;
		rcu_read_unlock();
	}
	put_pid(pid);
	return min(added, 0);
}
