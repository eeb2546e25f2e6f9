// SPDX-License-Identifier: GPL-2.0
/*
 * Runs a program in its caller's thread, and lets go of everything on each way out.
 *
 * The kernel runs a sleepable program under RCU and pinned to its CPU, neither of
 * which may last across a call that blocks for good. We hold neither. That is sound
 * because admit.c lets a program use nothing that needs them.
 */
#include <linux/fdtable.h>
#include <linux/file.h>
#include <linux/filter.h>
#include <linux/sched/signal.h>
#include <linux/uaccess.h>

#include "../core/call.h"
#include "../core/probe.h"
#include "run.h"

#define SMALL_ARGUMENTS	128

static void borrow_registers(struct up_run *run)
{
	struct pt_regs *regs = current_pt_regs();

	run->regs = regs;
	run->saved = (struct up_run_registers){
		regs->orig_ax, regs->di, regs->si, regs->dx, regs->r10, regs->r8, regs->r9
	};
	regs->r8 = 0;
	regs->r9 = 0;
}

static void return_registers(struct up_run *run)
{
	struct pt_regs *regs = run->regs;

	regs->orig_ax = run->saved.nr;
	regs->di = run->saved.di;
	regs->si = run->saved.si;
	regs->dx = run->saved.dx;
	regs->r10 = run->saved.r10;
	regs->r8 = run->saved.r8;
	regs->r9 = run->saved.r9;
}

/* fatal_signal_pending() misses the signals that dump core, and any that a tracer sees first. */
static bool is_doomed(void)
{
	struct sighand_struct *sighand = rcu_dereference_protected(current->sighand, true);
	bool doomed = false;
	sigset_t pending;
	int signal;

	spin_lock_irq(&sighand->siglock);
	/* Another thread may have taken the signal. */
	recalc_sigpending();
	sigorsets(&pending, &current->pending.signal, &current->signal->shared_pending.signal);
	sigandnsets(&pending, &pending, &current->blocked);
	for_each_set_bit(signal, pending.sig, _NSIG)
		doomed |= sighand->action[signal].sa.sa_handler == SIG_DFL &&
			  !sig_kernel_ignore(signal + 1) && !sig_kernel_stop(signal + 1);
	spin_unlock_irq(&sighand->siglock);
	return doomed;
}

/*
 * A program cannot be unwound, so the thread takes its signal here, as if the
 * ioctl had returned. It survives only if a tracer or another thread steps in.
 * The registers may then be a handler's, so the program gets a spare set to write.
 */
static void take_fatal_signal(struct up_run *run)
{
	struct pt_regs *regs = current_pt_regs();

	if (!run->left) {
		return_registers(run);
		regs->ax = -EINTR;
		run->regs = &run->spare;
		run->left = true;
		up_run_refuse_calls(run, -EINTR);
	}
	up_call_finish(regs);
}

/* The part of a return to user space that cannot wait for the end of the run. */
void up_run_catch_up(struct up_run *run)
{
	if (test_thread_flag(TIF_NOTIFY_SIGNAL))
		clear_notify_signal();
	if (task_work_pending(current))
		up_private(task_work_run)();
	if (need_resched())
		schedule();
	if (task_sigpending(current) && is_doomed())
		take_fatal_signal(run);
}

static void release(struct up_run *run)
{
	current->bpf_ctx = NULL;
	if (!list_empty(&run->mappings))
		up_mapping_destroy_all(run);
	if (run->allocation)
		kvfree(run->allocation);
	/* This is deferred to task work, so the file holds the module until we have left it. */
	fput(run->file);
}

/* For a thread that is exiting from inside its run. Its stack, with the run, is still there. */
static void abandon(struct callback_head *work)
{
	struct up_run *run = container_of(work, struct up_run, abandon);

	if (run->ioctl_holds_file)
		fput(run->file);
	release(run);
}

static void on_exit(void *data, struct task_struct *task)
{
	struct up_run *run = up_run_current();

	if (run) {
		init_task_work(&run->abandon, abandon);
		WARN_ON_ONCE(up_private(task_work_add)(task, &run->abandon, TWA_NONE));
	}
}

static int execute(struct up_run *run, const struct bpf_prog *bpf)
{
	unsigned long work = READ_ONCE(current_thread_info()->syscall_work);
	int result;

	run->plain_work = work & (SYSCALL_WORK_SECCOMP | SYSCALL_WORK_SYSCALL_AUDIT) ?
			  UP_RUN_NOT_PLAIN : work;
	/* Records do not nest, so the ioctl's comes first, and says that the run began. */
	if (audit_context())
		up_private(__audit_syscall_exit)(true, 0);
	borrow_registers(run);
	run->program = bpf;
	run->globals = NULL;
	run->stack_top = current_stack_pointer;
	current->bpf_ctx = &run->bpf;
	result = bpf->bpf_func(run->arguments, bpf->insnsi);
	if (!run->left)
		return_registers(run);
	return result;
}

static long run_with(struct up_run *run, struct up_program *program, void __user *arguments,
		     s32 __user *result)
{
	s32 value;

	if (_copy_from_user(run->arguments, arguments, run->size))
		return -EFAULT;
	this_cpu_inc(*program->runs);
	value = execute(run, program->bpf);
	if (_copy_to_user(arguments, run->arguments, run->size) || put_user(value, result))
		run->status = -EFAULT;
	return unlikely(run->left) ? current_pt_regs()->ax : run->status;
}

long up_run_program(struct file *file, struct up_program *program,
		    struct up_anycall_run __user *user)
{
	/* Each is written before it is read. Clearing them would add a third to an empty run. */
	u64 small[SMALL_ARGUMENTS / sizeof(u64)] __uninitialized;
	struct up_run run __uninitialized;
	struct up_anycall_run request;
	long status;

	if (copy_from_user(&request, user, sizeof(request)))
		return -EFAULT;
	if (request.size > UP_ANYCALL_MAX_ARGUMENTS ||
	    request.size < program->bpf->aux->max_ctx_offset)
		return -EMSGSIZE;
	if (current->bpf_ctx)
		return -EDEADLK;

	/* For a size of zero, the verifier of 6.12 still lets a program read one byte. */
	small[0] = 0;
	run.allocation = NULL;
	if (request.size > sizeof(small)) {
		run.allocation = kvmalloc(request.size, GFP_KERNEL_ACCOUNT);
		if (!run.allocation)
			return -ENOMEM;
	}
	run.arguments = run.allocation ?: small;
	run.size = request.size;
	run.scratch = request.scratch;
	run.tag = up_inner_plain;
	run.refusal = 0;
	run.status = 0;
	run.error = 0;
	run.left = false;
	INIT_LIST_HEAD(&run.mappings);
	/* The program may close the descriptor that it runs through. */
	run.file = get_file(file);
	/*
	 * fdget() takes a reference only if the table is shared. It cannot have become
	 * shared since, so at worst one leaks, and none is put twice.
	 */
	run.ioctl_holds_file = atomic_read(&current->files->count) > 1;

	status = run_with(&run, program, u64_to_user_ptr(request.arguments), &user->result);
	release(&run);
	return status;
}

static struct up_probe exit_probe = { "sched_process_exit", on_exit };

int __init up_run_init(void)
{
	return up_probes_register(&exit_probe, 1);
}

void up_run_exit(void)
{
	up_probes_unregister(&exit_probe, 1);
}
