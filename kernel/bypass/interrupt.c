// SPDX-License-Identifier: GPL-2.0
/*
 * Ends a run when an interrupt leaves work for the thread, such as a signal.
 *
 * Natively that work is done before the next user instruction. A trace can give
 * the user's exact state only where it may fault, so it is single-stepped to its
 * next access and ends there as if that had faulted. The steps touch no user
 * memory, so nobody can tell them from an interrupt that came a little later.
 * Every loop has an access: the probe of its budget.
 *
 * Work that comes before the image has control is seen by its head. No softirq
 * runs on top of an image.
 *
 * All but up_interrupt_leave() runs in interrupts and traps, and takes no lock.
 */
#include <linux/kdebug.h>
#include <linux/sched/mm.h>
#include <asm/debugreg.h>
#include <asm/unwind.h>

#include "../core/probe.h"
#include "../core/redirect.h"
#include "bypass.h"

#define SYSCALL_INSN_SIZE	2

static struct ftrace_ops exit_ops;

/* The scheduler's periodic scans, which no program can wait for. */
static notrace bool is_housekeeping(const struct callback_head *work)
{
#ifdef CONFIG_NUMA_BALANCING
	if (work == &current->numa_work)
		return true;
#endif
	return up_is_cid_work(work);
}

/* Another CPU can cancel and free any other work, so only the task's own is followed. */
static notrace bool has_only_housekeeping(void)
{
	const struct callback_head *work = READ_ONCE(current->task_works);

	/* The rseq form of membarrier sets the same flag, and leaves no other mark. */
	if (!is_housekeeping(work) || (atomic_read(&current->mm->membarrier_state) &
				       MEMBARRIER_STATE_PRIVATE_EXPEDITED_RSEQ))
		return false;
	work = READ_ONCE(work->next);
	return !work || (is_housekeeping(work) && !READ_ONCE(work->next));
}

static notrace bool has_work(void)
{
	unsigned long flags = read_thread_flags();

	return (flags & (UP_SIGNAL_WORK | UP_RSEQ_WORK)) ||
	       ((flags & _TIF_NOTIFY_RESUME) && !has_only_housekeeping());
}

/* Any but a slot. The code has been verified, so it decodes. */
static notrace bool accesses_memory(const struct up_image *image, u32 offset)
{
	struct up_insn insn;

	if (!up_insn_decode(&insn, image->code + offset, image->code_size - offset))
		return true;
	return (insn.flags & (UP_AT_SI | UP_AT_DI)) ||
	       ((insn.flags & (UP_MEM | UP_NO_ACCESS)) == UP_MEM && insn.base != UP_RSP);
}

/* @regs are between two instructions of the running image. Ends it there, or takes a step. */
static notrace void steer(struct pt_regs *regs)
{
	const struct up_image *image = __this_cpu_read(up_running.trace)->image;
	long offset = regs->ip - (unsigned long)image->code;

	regs->flags &= ~X86_EFLAGS_TF;
	/* From the landings on it ends by itself, and its tail must not save the trap flag. */
	if (offset >= (long)image->landings || !has_work())
		return;
	if (offset >= 0 && accesses_memory(image, offset)) {
		__this_cpu_write(up_running.interrupted, true);
		regs->ip = up_fault_land(regs->ip);
	} else {
		regs->flags |= X86_EFLAGS_TF;
	}
}

/*
 * The registers of the image that this interrupt will return to, if it will.
 * Few handlers publish theirs, so the stack is unwound. An image further down is
 * in an exception, whose handler relies on its address and ends the run anyway.
 */
static notrace struct pt_regs *interrupted_image(void)
{
	struct unwind_state state;
	struct pt_regs *regs;
	bool partial;

	for (unwind_start(&state, current, NULL, NULL); !unwind_done(&state);
	     unwind_next_frame(&state)) {
		regs = unwind_get_entry_regs(&state, &partial);
		if (regs)
			return !partial && up_arena_contains(regs->ip) ? regs : NULL;
	}
	return NULL;
}

/*
 * An interrupt is how another thread makes this one see new code, as membarrier does.
 * A trace of generated code may have compared the old bytes already, so its run ends.
 */
static notrace void after_interrupt(void)
{
	struct pt_regs *regs;

	if (likely(!this_cpu_read(up_running.task)) ||
	    !(has_work() || atomic_read(&up_generated_traces)))
		return;
	regs = interrupted_image();
	if (!regs)
		return;
	if (__this_cpu_read(up_running.trace)->page_count)
		set_thread_flag(TIF_NOTIFY_SIGNAL);
	steer(regs);
}

static notrace void on_irq_exit(unsigned long ip, unsigned long parent_ip, struct ftrace_ops *ops,
				struct ftrace_regs *fregs)
{
	after_interrupt();
}

/* The interrupt with which another CPU announces work does not pass irq_exit_rcu(). */
static notrace void on_reschedule(void *data, int vector)
{
	after_interrupt();
}

static struct up_probe reschedule_probe = { "reschedule_exit", on_reschedule };

static notrace int on_step(struct notifier_block *block, unsigned long reason, void *data)
{
	struct die_args *args = data;

	if (reason != DIE_DEBUG || user_mode(args->regs) || !up_arena_contains(args->regs->ip))
		return NOTIFY_DONE;
	/* The kernel passes the address of its copy of DR6. */
	if (!(*(unsigned long *)args->err & DR_STEP) || !this_cpu_read(up_running.task))
		return NOTIFY_DONE;
	steer(args->regs);
	return NOTIFY_STOP;
}

static struct notifier_block step_notifier = { .notifier_call = on_step };

/*
 * If the run has ended at @stop only for the sake of the thread's work, puts the
 * thread there and returns true. Preemption is still off.
 */
bool up_interrupt_leave(const struct up_stop *stop, struct pt_regs *regs)
{
	const struct up_image *image = __this_cpu_read(up_running.trace)->image;
	bool was_interrupted = this_cpu_xchg(up_running.interrupted, false);

	if (was_interrupted && stop == image->stops) {
		stop += up_fault_stop(image, __this_cpu_read(up_running.fault_ip));
		regs->ip = stop->ip;
		regs->sp += stop->sp_delta;
		return true;
	}
	if (stop->kind != UP_POINT_CALL || !(read_thread_flags() & UP_SIGNAL_WORK))
		return false;
	regs->ip = stop->ip - SYSCALL_INSN_SIZE;
	return true;
}

int __init up_interrupt_init(void)
{
	int err = register_die_notifier(&step_notifier);

	if (err)
		return err;
	err = up_probes_register(&reschedule_probe, 1);
	if (err)
		goto remove_notifier;
	err = up_redirect_observe(&exit_ops, "irq_exit_rcu", on_irq_exit);
	if (err)
		goto remove_probe;
	return 0;

remove_probe:
	up_probes_unregister(&reschedule_probe, 1);
remove_notifier:
	unregister_die_notifier(&step_notifier);
	return err;
}

void up_interrupt_exit(void)
{
	up_redirect_unregister(&exit_ops);
	up_probes_unregister(&reschedule_probe, 1);
	unregister_die_notifier(&step_notifier);
}
