// SPDX-License-Identifier: GPL-2.0
/*
 * Threads that no session follows any more, but that are still asleep in a call
 * which the module made for them. Its code is on their stacks, so it must stay.
 *
 * Reading the parameter "sleepers" lists them. Writing "release" interrupts the
 * waits that can be taken up again, as a suspend does, and the threads then make
 * those calls anew from user space. A call that moves data is never interrupted.
 */
#include <linux/cgroup.h>
#include <linux/moduleparam.h>
#include <linux/personality.h>
#include <linux/sched/task_stack.h>
#include <uapi/linux/futex.h>

#include "../core/call.h"
#include "bypass.h"

static enum up_release with_timeout(bool relative)
{
	return relative ? UP_RELEASE_RESUME : UP_RELEASE_REPEAT;
}

static enum up_release release_of_futex(const struct pt_regs *regs)
{
	switch ((int)regs->si & FUTEX_CMD_MASK) {
	case FUTEX_WAIT:
		return with_timeout(regs->r10);
	case FUTEX_WAIT_BITSET:
		return UP_RELEASE_REPEAT;
	default:
		return UP_RELEASE_NONE;
	}
}

static enum up_release release_of_call(const struct task_struct *task, const struct pt_regs *regs)
{
	switch ((int)regs->orig_ax) {
	case __NR_futex:
		return release_of_futex(regs);
	case __NR_poll:
		return with_timeout((int)regs->dx >= 0);
	case __NR_pause:
	case __NR_rt_sigsuspend:
	case __NR_wait4:
	case __NR_waitid:
		return UP_RELEASE_REPEAT;
	/* These write the time that is left over their timeout. */
	case __NR_select:
	case __NR_pselect6:
	case __NR_ppoll:
		return task->personality & STICKY_TIMEOUTS ? UP_RELEASE_NONE : UP_RELEASE_REPEAT;
	/* These forget how long they have waited. */
	case __NR_epoll_wait:
	case __NR_epoll_pwait:
		return (int)regs->r10 < 0 ? UP_RELEASE_REPEAT : UP_RELEASE_NONE;
	case __NR_epoll_pwait2:
		return regs->r10 ? UP_RELEASE_NONE : UP_RELEASE_REPEAT;
	case __NR_rt_sigtimedwait:
		return regs->dx ? UP_RELEASE_NONE : UP_RELEASE_REPEAT;
	/* These would write the time that is left where a whole sleep writes nothing. */
	case __NR_nanosleep:
		return regs->si ? UP_RELEASE_NONE : UP_RELEASE_RESUME;
	case __NR_clock_nanosleep:
		if (regs->si & TIMER_ABSTIME)
			return UP_RELEASE_REPEAT;
		return regs->r10 ? UP_RELEASE_NONE : UP_RELEASE_RESUME;
	default:
		return UP_RELEASE_NONE;
	}
}

/* A filter sees the second call too, so it must be one that it has just let through. */
static bool filters_allow(struct task_struct *task, enum up_release release)
{
	return !test_task_syscall_work(task, SECCOMP) ||
	       (release == UP_RELEASE_REPEAT && task_pt_regs(task)->ax == up_call_filtered(task));
}

/* The task cannot wake meanwhile, so the flag interrupts this call and no later one. */
static int interrupt(struct task_struct *task, void *data)
{
	struct up_thread *thread = data;
	enum up_release release;

	if (task->on_rq || !(READ_ONCE(task->__state) & TASK_INTERRUPTIBLE) || !thread->inside ||
	    cgroup_task_frozen(task))
		return false;
	release = release_of_call(task, task_pt_regs(task));
	if (release == UP_RELEASE_NONE || !filters_allow(task, release))
		return false;
	thread->release = release;
	set_tsk_thread_flag(task, TIF_NOTIFY_SIGNAL);
	return true;
}

static void release_one(struct up_thread *thread, void *data)
{
	if (up_private(task_call_func)(thread->task, interrupt, thread))
		up_private(wake_up_state)(thread->task, TASK_INTERRUPTIBLE);
}

/* For a released thread, before the exit work. A signal's handler still gets its EINTR. */
void up_sleeper_leave(const struct up_thread *thread, struct pt_regs *regs)
{
	if (thread->release == UP_RELEASE_REPEAT && !task_sigpending(current) &&
	    (regs->ax == -EINTR || regs->ax == -ERESTART_RESTARTBLOCK))
		regs->ax = -ERESTARTNOHAND;
}

static int sleepers_set(const char *value, const struct kernel_param *parameter)
{
	if (!sysfs_streq(value, "release"))
		return -EINVAL;
	up_thread_visit_left(release_one, NULL);
	return 0;
}

struct listing {
	char *page;
	unsigned int used, omitted;
};

static void list_one(struct up_thread *thread, void *data)
{
	struct listing *listing = data;

	/* Whole lines only, and room for the last. */
	if (PAGE_SIZE - listing->used > sizeof("4294967295 4294967295\nand 4294967295 more\n"))
		listing->used += sprintf(listing->page + listing->used, "%d %d\n",
					 task_tgid_vnr(thread->task), task_pid_vnr(thread->task));
	else
		listing->omitted++;
}

static int sleepers_get(char *page, const struct kernel_param *parameter)
{
	struct listing listing = { .page = page };

	up_thread_visit_left(list_one, &listing);
	if (listing.omitted)
		listing.used += sprintf(page + listing.used, "and %u more\n", listing.omitted);
	return listing.used;
}

static const struct kernel_param_ops sleepers_ops = { .set = sleepers_set, .get = sleepers_get };
module_param_cb(sleepers, &sleepers_ops, NULL, 0600);
MODULE_PARM_DESC(sleepers, "Detached threads that still hold the module; write \"release\"");
