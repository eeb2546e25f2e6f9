// SPDX-License-Identifier: GPL-2.0
/*
 * How the module gets hold of a thread's system calls.
 *
 * The entry code calls syscall_user_dispatch() only for threads with that work
 * flag, so hooking it costs other threads nothing. We arm a thread with the flag
 * and an allowed range that covers every address. Without our hook that setting
 * does nothing, so an armed thread outlives the module unharmed.
 */
#include <linux/compat.h>
#include <linux/prctl.h>
#include <linux/sched/task.h>
#include <asm/unistd.h>

#include "../core/probe.h"
#include "../core/redirect.h"
#include "hook.h"

static struct ftrace_ops dispatch_ops, config_ops;

static struct up_probe probes[] = {
	{ "sched_process_exit", up_thread_exited },
	{ "sched_process_exec", up_thread_executed },
	{ "sched_process_fork", up_thread_forked },
	{ "cgroup_attach_task", up_cgroup_moved },
};

/* Only the task itself may do this, or its parent before it first runs. */
void up_hook_arm(struct task_struct *task)
{
	task->syscall_dispatch = (struct syscall_user_dispatch){ .len = UP_ARMED_LENGTH };
	set_task_syscall_work(task, SYSCALL_USER_DISPATCH);
}

bool up_hook_is_foreign(struct task_struct *task)
{
	return test_task_syscall_work(task, SYSCALL_USER_DISPATCH) &&
	       task->syscall_dispatch.len != UP_ARMED_LENGTH;
}

void up_hook_disarm(void)
{
	clear_syscall_work(SYSCALL_USER_DISPATCH);
	current->syscall_dispatch = (struct syscall_user_dispatch){ 0 };
}

static bool rest(struct up_thread *thread, enum up_decline reason)
{
	this_cpu_inc(thread->session->totals->declined[reason]);
	up_thread_rest(thread);
	return false;
}

/* A thread changes its address space at exec. */
static bool bind_process(struct up_thread *thread)
{
	struct up_process *old = thread->process;

	if (likely(old && old->mm == current->mm))
		return true;
	thread->process = NULL;
	if (old)
		up_process_leave(old);
	thread->process = up_process_join(thread->session);
	up_profile_restart(thread);
	return thread->process;
}

static bool handle(struct up_thread *thread, struct pt_regs *regs)
{
	struct up_site *site;

	thread->quick_until = 0;
	if (unlikely(READ_ONCE(thread->detached))) {
		up_hook_disarm();
		return false;
	}
	this_cpu_inc(thread->totals->entered);
	if (unlikely(current->ptrace))
		return rest(thread, UP_DECLINE_TRACED);
	if (unlikely(in_ia32_syscall())) {
		this_cpu_inc(thread->session->totals->declined[UP_DECLINE_COMPAT]);
		if (!user_64bit_mode(regs))
			up_thread_rest(thread);
		return false;
	}
	if (unlikely((int)regs->orig_ax == __NR_prctl &&
		     (int)regs->di == PR_SET_SYSCALL_USER_DISPATCH))
		return rest(thread, UP_DECLINE_OWN_DISPATCH);

	if (thread->only_counts || !bind_process(thread) || !up_profile_entry(thread))
		return false;
	/* Until the window's last call, or until a gap is timed. */
	thread->quick_until = thread->session->config.window_calls - 1;
	if (!up_call_is_inner(regs->orig_ax, regs))
		return false;
	site = up_site_get(thread->process, regs->ip);
	return site && up_profile_wants(thread->process, site, regs->orig_ax) &&
	       up_chain_enter(thread, regs, site);
}

/*
 * Comes before syscall_user_dispatch(), with preemption off and the task's thread
 * if it has one. Returns that function's result, which is 1 if the call has been
 * dealt with, or -1 if the program's own setting has to decide.
 */
notrace int up_hook_enter(struct pt_regs *regs, struct up_thread *thread)
{
	bool is_ours = current->syscall_dispatch.len == UP_ARMED_LENGTH, handled;
	bool is_followed = is_ours && thread && refcount_inc_not_zero(&thread->refs);

	up_hook_allow_preemption();
	if (unlikely(!is_ours))
		return -1;
	if (unlikely(!is_followed)) {
		up_hook_disarm();
		return 0;
	}
	thread->inside = true;
	handled = handle(thread, regs);
	up_hook_leave(thread, regs);
	return handled;
}

/* Lets the scheduler in, where the kernel can be preempted. */
void up_hook_yield(void)
{
	preempt_disable();
	preempt_enable();
}

/*
 * A debugger can stop a thread and ask for its setting before it next comes
 * through the hook. It gets that of the idle task instead, which has none.
 */
static notrace void on_get_config(unsigned long ip, unsigned long parent_ip,
				  struct ftrace_ops *ops, struct ftrace_regs *fregs)
{
	const struct task_struct *task = (void *)up_first_argument(fregs);

	if (task->syscall_dispatch.len == UP_ARMED_LENGTH)
		up_first_argument(fregs) = (unsigned long)&init_task;
}

int __init up_hook_init(void)
{
	int err = up_probes_register(probes, ARRAY_SIZE(probes));

	if (err)
		return err;
	if (UP_PTRACE_READS_DISPATCH)
		err = up_redirect_register(&config_ops, "syscall_user_dispatch_get_config",
					   on_get_config);
	if (err)
		goto unregister;
	err = up_redirect_call(&dispatch_ops, "syscall_user_dispatch", up_hook_entry);
	if (!err)
		return 0;
	if (UP_PTRACE_READS_DISPATCH)
		up_redirect_unregister(&config_ops);
unregister:
	up_probes_unregister(probes, ARRAY_SIZE(probes));
	return err;
}

void up_hook_exit(void)
{
	up_redirect_uncall(&dispatch_ops, up_hook_entry);
	if (UP_PTRACE_READS_DISPATCH)
		up_redirect_unregister(&config_ops);
	up_probes_unregister(probes, ARRAY_SIZE(probes));
}
