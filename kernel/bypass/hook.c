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
#include "bypass.h"

/* Tells our setting from one that the program made for itself. */
#define ARMED_LENGTH	0xffffffff75703031UL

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
	task->syscall_dispatch = (struct syscall_user_dispatch){ .len = ARMED_LENGTH };
	set_task_syscall_work(task, SYSCALL_USER_DISPATCH);
}

bool up_hook_is_foreign(void)
{
	return test_syscall_work(SYSCALL_USER_DISPATCH) &&
	       current->syscall_dispatch.len != ARMED_LENGTH;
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
	if (unlikely(READ_ONCE(thread->detached))) {
		up_hook_disarm();
		return false;
	}
	this_cpu_inc(thread->session->totals->entered);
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

	return bind_process(thread) && up_profile_entry(thread) && up_chain_enter(thread, regs);
}

static noinline bool dispatch(struct pt_regs *regs)
{
	struct up_thread *thread;
	bool handled;

	if (current->syscall_dispatch.len != ARMED_LENGTH)
		return false;
	thread = up_thread_get(current);
	if (unlikely(!thread)) {
		up_hook_disarm();
		return false;
	}
	thread->inside = true;
	handled = handle(thread, regs);
	if (unlikely(thread->release))
		up_sleeper_leave(thread, regs);
	up_profile_leave(thread);
	thread->inside = false;
	up_thread_put(thread);
	return handled;
}

/*
 * The quick way: counts a call at a site that has no trace and is not being
 * sampled, and returns true. To leave a call native is right in any state, and
 * the thread's state is looked at again by the end of its window.
 */
static __always_inline bool count_native(const struct pt_regs *regs)
{
	struct up_thread *thread = up_thread_find(current);
	unsigned int nr = regs->orig_ax;
	struct up_site *site;
	u32 left;

	if (!thread || thread->stage_calls >= thread->quick_until || data_race(thread->detached) ||
	    nr == __NR_prctl)
		return false;
	site = up_site_find(thread->process, regs->ip);
	if (!site)
		return false;
	left = READ_ONCE(site->skip_calls);
	if (!left || data_race(site->trace))
		return false;
	WRITE_ONCE(site->skip_calls, left - 1);
	up_site_count_native(site, nr);
	thread->stage_calls++;
	thread->entered++;
	__this_cpu_inc(thread->session->totals->entered);
	return true;
}

/* Comes before syscall_user_dispatch(). True means that the call has been dealt with. */
notrace bool up_hook_enter(struct pt_regs *regs)
{
	bool is_native;

	rcu_read_lock_sched_notrace();
	is_native = count_native(regs);
	rcu_read_unlock_sched_notrace();
	return !likely(is_native) && dispatch(regs);
}

/*
 * A debugger can stop a thread and ask for its setting before it next comes
 * through the hook. It gets that of the idle task instead, which has none.
 */
static notrace void on_get_config(unsigned long ip, unsigned long parent_ip,
				  struct ftrace_ops *ops, struct ftrace_regs *fregs)
{
	const struct task_struct *task = (void *)up_first_argument(fregs);

	if (task->syscall_dispatch.len == ARMED_LENGTH)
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
