// SPDX-License-Identifier: GPL-2.0
/* A system call that safe code makes through the module, as its caller and under its filters. */
#include <linux/sched/signal.h>
#include <linux/sched/task_stack.h>

#include "../core/call.h"
#include "../core/probe.h"
#include "run.h"

/* A call that seccomp will judge, and that may therefore never return. */
struct judged {
	struct list_head node;
	struct task_struct *task;
	struct up_safe_call *call;
};

static DEFINE_SPINLOCK(lock);
static LIST_HEAD(judged_calls);

/* The thread exits on the stack that still holds its calls. */
static void on_exit(void *data, struct task_struct *task)
{
	struct up_safe_call *call = NULL;
	struct judged *judged;

	if (!test_syscall_work(SECCOMP))
		return;
	spin_lock(&lock);
	list_for_each_entry(judged, &judged_calls, node) {
		if (judged->task == task) {
			call = judged->call;
			list_del(&judged->node);
			break;
		}
	}
	spin_unlock(&lock);
	/* What stands for native calls has no stack pointer, and entered nothing. */
	for (; call && call->resume.sp; call = call->callers ? call->parent : NULL)
		up_safe_leave(call->library->cpu);
}

static struct up_probe probes[] = {
	{ "sched_process_exit", on_exit },
};

/* A safe function is told the same of a refused call as of an unknown one. */
static long refusal(const struct pt_regs *regs)
{
	return up_call_refusal(regs) ? -ENOSYS : 0;
}

static long make_judged(struct up_safe_call *call, struct pt_regs *regs, unsigned long work)
{
	struct judged judged = { .task = current, .call = call };
	long result;

	spin_lock(&lock);
	list_add(&judged.node, &judged_calls);
	spin_unlock(&lock);
	result = up_call_make_nested(regs, work, refusal);
	spin_lock(&lock);
	list_del(&judged.node);
	spin_unlock(&lock);
	return result;
}

static long make(struct up_safe_call *call, struct pt_regs *regs)
{
	unsigned long work = READ_ONCE(current_thread_info()->syscall_work);

	if (!(work & SYSCALL_WORK_SECCOMP))
		return up_call_make_nested(regs, work, refusal);
	/* Another thread has installed a filter since the gate looked. */
	if (call->way == UP_SAFE_GATE)
		return -EAGAIN;
	return make_judged(call, regs, work);
}

/* No handler runs inside a safe function, so nothing restarts or keeps a mask for one. */
long up_safe_syscall_result(long result)
{
	if (test_and_clear_restore_sigmask())
		sigprocmask(SIG_SETMASK, &current->saved_sigmask, NULL);
	return up_call_wants_restart(result) ? -EINTR : result;
}

long up_safe_syscall(struct up_safe_call *call, unsigned long nr, const unsigned long *arguments)
{
	/* Seccomp reads the task's own registers. */
	struct pt_regs *regs = task_pt_regs(current), saved = *regs;
	long result;

	regs->orig_ax = nr;
	regs->di = arguments[0];
	regs->si = arguments[1];
	regs->dx = arguments[2];
	regs->r10 = arguments[3];
	regs->r8 = arguments[4];
	regs->r9 = arguments[5];
	result = refusal(regs) ?: make(call, regs);
	*regs = saved;
	return up_safe_syscall_result(result);
}

int __init up_safe_syscall_init(void)
{
	return up_probes_register(probes, ARRAY_SIZE(probes));
}

void up_safe_syscall_exit(void)
{
	up_probes_unregister(probes, ARRAY_SIZE(probes));
}
