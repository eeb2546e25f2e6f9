// SPDX-License-Identifier: GPL-2.0
/* A system call that safe code makes through the module, as its caller and under its filters. */
#include <linux/sched/signal.h>
#include <linux/sched/task_stack.h>

#include "../core/call.h"
#include "../core/probe.h"
#include "run.h"

/* A call that seccomp is judging, and that may therefore never return. */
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

static bool filter_allows(struct up_safe_call *call)
{
	struct judged judged = { .task = current, .call = call };
	bool allowed;

	spin_lock(&lock);
	list_add(&judged.node, &judged_calls);
	spin_unlock(&lock);
	allowed = up_private(__secure_computing)(NULL) != -1;
	spin_lock(&lock);
	list_del(&judged.node);
	spin_unlock(&lock);
	return allowed;
}

/* The module's own requests could lead back here, without limit. */
static bool is_allowed(const struct pt_regs *regs)
{
	return up_call_is_inner(regs->orig_ax, regs) &&
	       (regs->orig_ax != __NR_ioctl || _IOC_TYPE(regs->si) != UP_IOC_MAGIC);
}

static long make(struct up_safe_call *call, struct pt_regs *regs)
{
	unsigned int nr;

	if (!is_allowed(regs))
		return -ENOSYS;
	if (test_syscall_work(SECCOMP)) {
		/* Another thread has installed a filter since the gate looked. */
		if (call->way == UP_SAFE_GATE)
			return -EAGAIN;
		if (!filter_allows(call))
			return regs->ax;
		/* The filter may have handed the call to a tracer. */
		if (!is_allowed(regs))
			return -ENOSYS;
	}
	nr = array_index_nospec(regs->orig_ax, NR_syscalls);
	if (audit_context())
		up_private(__audit_syscall_entry)(nr, regs->di, regs->si, regs->dx, regs->r10);
	regs->ax = up_private(x64_sys_call)(regs, nr);
	if (audit_context())
		up_private(__audit_syscall_exit)(is_syscall_success(regs), regs->ax);
	return regs->ax;
}

/* No handler runs inside a safe function, so nothing restarts or keeps a mask for one. */
long up_safe_syscall_result(long result)
{
	if (test_and_clear_restore_sigmask())
		sigprocmask(SIG_SETMASK, &current->saved_sigmask, NULL);
	switch (result) {
	case -ERESTARTSYS:
	case -ERESTARTNOINTR:
	case -ERESTARTNOHAND:
	case -ERESTART_RESTARTBLOCK:
		return -EINTR;
	default:
		return result;
	}
}

long up_safe_syscall(struct up_safe_call *call, unsigned long nr, const unsigned long *arguments)
{
	/* Seccomp reads the task's own registers. */
	struct pt_regs *regs = task_pt_regs(current), saved = *regs;
	long result;

	regs->orig_ax = nr;
	regs->ax = -ENOSYS;
	regs->di = arguments[0];
	regs->si = arguments[1];
	regs->dx = arguments[2];
	regs->r10 = arguments[3];
	regs->r8 = arguments[4];
	regs->r9 = arguments[5];
	result = make(call, regs);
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
