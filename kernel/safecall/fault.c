// SPDX-License-Identifier: GPL-2.0
/* Exceptions: a fault in safe code ends its call, and a #UD from user space may be a request. */
#include <linux/kdebug.h>
#include <linux/sched/task_stack.h>
#include <asm/trapnr.h>

#include "../core/redirect.h"
#include "safecall.h"

static struct ftrace_ops oops_ops;

void up_safe_fault_note(struct up_safe_library *library, unsigned long ip, u32 vector, u32 locks)
{
	unsigned long offset = ip - (library->runtime + PAGE_SIZE);

	atomic_long_inc(&library->faults);
	if (offset < library->text_size)
		pr_info_ratelimited("safe library %s faulted at offset %#lx, called by %d, exception %u\n",
				    library->listing.name, offset, current->pid, vector);
	else
		pr_info_ratelimited("safe library %s faulted outside its code, called by %d, exception %u\n",
				    library->listing.name, current->pid, vector);
	/* Those locks stay taken, over data that may be half changed. */
	if (locks) {
		WRITE_ONCE(library->broken, true);
		wake_up_all(&library->sleepers);
	}
}

/* The call that the kernel was running, if the fault is in a library or on a return out of one. */
static __no_sanitize_address struct up_safe_call *faulting_call(struct pt_regs *regs)
{
	struct up_safe_call *call = (void *)regs->r15;
	struct up_safe_library *library;
	unsigned int domain;

	if (user_mode(regs) || !in_task() || !object_is_on_stack(call) ||
	    !object_is_on_stack(call + 1))
		return NULL;
	for (domain = 0; domain < SAFE_DOMAINS; domain++) {
		library = up_safe_library_at(domain);
		if (!library || library != call->library)
			continue;
		if (regs->ip < TASK_SIZE_MAX ||
		    regs->ip - library->runtime < PAGE_SIZE + library->image_size)
			return call;
	}
	return NULL;
}

/* Goes on after the call, whatever the function has done to its stack. */
static void abort_call(struct pt_regs *regs, u32 vector)
{
	struct up_safe_call *call = (void *)regs->r15;

	up_safe_fault_note(call->library, regs->ip, vector, call->locks);
	regs->ax = -ENOTRECOVERABLE;
	regs->ip = call->resume.ip;
	regs->sp = call->resume.sp;
	regs->bp = call->resume.bp;
	regs->bx = call->resume.bx;
	regs->r12 = call->resume.r12;
	regs->r13 = call->resume.r13;
	regs->r14 = call->resume.r14;
	regs->flags = X86_EFLAGS_FIXED | X86_EFLAGS_IF;
}

static void abort_for_page_fault(struct pt_regs *regs)
{
	abort_call(regs, X86_TRAP_PF);
}

/* Under SMAP a bad pointer comes here without a search for a fixup. */
static notrace void on_oops(unsigned long ip, unsigned long parent_ip, struct ftrace_ops *ops,
			    struct ftrace_regs *fregs)
{
	if (faulting_call((struct pt_regs *)up_first_argument(fregs)))
		ftrace_regs_set_instruction_pointer(fregs, (unsigned long)abort_for_page_fault);
}

static int on_die(struct notifier_block *block, unsigned long reason, void *data)
{
	struct die_args *args = data;

	if (reason != DIE_TRAP && reason != DIE_GPF)
		return NOTIFY_DONE;
	if (faulting_call(args->regs)) {
		abort_call(args->regs, args->trapnr);
		return NOTIFY_STOP;
	}
	if (args->trapnr == X86_TRAP_UD && user_mode(args->regs) &&
	    ((up_safe_native && up_safe_native_trap()) || up_safe_trap(args->regs)))
		return NOTIFY_STOP;
	return NOTIFY_DONE;
}

static struct notifier_block die_notifier = { .notifier_call = on_die };

int __init up_safe_fault_init(void)
{
	int err = up_redirect_register(&oops_ops, "page_fault_oops", on_oops);

	if (err)
		return err;
	err = register_die_notifier(&die_notifier);
	if (err)
		up_redirect_unregister(&oops_ops);
	return err;
}

void up_safe_fault_exit(void)
{
	unregister_die_notifier(&die_notifier);
	up_redirect_unregister(&oops_ops);
}
