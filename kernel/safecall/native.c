// SPDX-License-Identifier: GPL-2.0
/*
 * A native call that the processor has suspended: for a service, a fault or a
 * signal. The kernel sees a thread in user mode, and the real registers are in
 * the control block, from which the next return to user mode resumes.
 */
#include <linux/sched/signal.h>
#include <linux/sched/task_stack.h>
#include <asm/trapnr.h>

#include "../core/call.h"
#include "../core/redirect.h"
#include "safecall.h"

enum { RAX = 0, RSP = 4 };

bool up_safe_native __ro_after_init;
static struct ftrace_ops signal_ops;

/*
 * A handler could keep the call, and its locks, waiting for ever, and a fatal
 * signal would leave them taken. So signals wait, and the processor is told to
 * trap when the call ends or is about to block.
 */
static void defer_signals(struct pt_regs *regs)
{
	struct safe_block *block = up_safe_thread_current()->block;

	block->attention = true;
	clear_thread_flag(TIF_SIGPENDING);
	clear_thread_flag(TIF_NOTIFY_SIGNAL);
	if (block->state == SAFE_IN_SYSCALL)
		regs->ax = up_call_raised_sigsys(regs) ? -ENOSYS : up_safe_syscall_result(regs->ax);
}

static notrace void on_signal(unsigned long ip, unsigned long parent_ip, struct ftrace_ops *ops,
			      struct ftrace_regs *fregs)
{
	struct up_safe_thread *thread = up_safe_thread_current();

	if (thread && thread->block->state != SAFE_NOT_SUSPENDED)
		ftrace_regs_set_instruction_pointer(fregs, (unsigned long)defer_signals);
}

static bool on_safe_stack(const struct safe_block *block, unsigned long address, size_t size)
{
	return address - (block->stack - UP_SAFE_STACK_SIZE) <= UP_SAFE_STACK_SIZE - size;
}

static void serve(struct safe_block *block, struct up_safe_library *library)
{
	struct up_safe_call call = {
		.way = UP_SAFE_PERMIT, .callers = block->depth - 1, .library = library,
	};
	const unsigned long *request = (void *)block->registers[RSP];

	/* So that SIGKILL can end a wait for the caller's memory. */
	if (block->attention) {
		struct sighand_struct *sighand = rcu_dereference_protected(current->sighand, true);

		spin_lock_irq(&sighand->siglock);
		recalc_sigpending();
		spin_unlock_irq(&sighand->siglock);
	}
	block->registers[RAX] = up_safe_service(request[0], request[1], request[2], request[3],
						&call);
	block->ip = up_safe_label(library, up_safe_runtime_answered);
}

static void abort_call(struct safe_block *block, struct up_safe_library *library)
{
	const struct safe_frame *frame = &block->frames[block->depth - 1];
	unsigned long call = (block->depth == 1 ? block->stack : frame->sp) - UP_SAFE_ENTRY_PUSHES;
	/* If not, the stub itself ran out of stack, and has changed nothing. */
	bool began = on_safe_stack(block, call, UP_SAFE_ENTRY_PUSHES);

	up_safe_fault_note(library, block->ip, block->vector,
			   began ? ((struct up_safe_call *)call)->locks : 0);
	block->registers[RAX] = -ENOTRECOVERABLE;
	block->registers[RSP] = call;
	block->ip = up_safe_label(library, began ? up_safe_runtime_abort : up_safe_runtime_rets);
}

/* The call's frame holds its library, and that the module. */
static void handle_fault(struct callback_head *work)
{
	struct safe_block *block = container_of(work, struct up_safe_thread, fault_work)->block;
	struct up_safe_library *library;

	if (!up_safe_work_is_last(work))
		return;
	library = up_safe_library_at(up_safe_domain(block->frames[block->depth - 1].target));
	if (block->ip >= up_safe_label(library, up_safe_runtime_asks) &&
	    block->ip < up_safe_label(library, up_safe_runtime_answered) &&
	    on_safe_stack(block, block->registers[RSP], 4 * sizeof(long)))
		serve(block, library);
	else
		abort_call(block, library);
	block->flags = X86_EFLAGS_FIXED | X86_EFLAGS_IF;
}

/* Takes a #UD from user mode, with interrupts off. Returns whether safe mode raised it. */
bool up_safe_native_trap(void)
{
	struct up_safe_thread *thread = up_safe_thread_current();
	struct safe_block *block = thread ? thread->block : NULL;

	if (!block)
		return false;
	if (block->state == SAFE_NOT_SUSPENDED) {
		if (!block->attention)
			return false;
		/* The call is over. Either flag is harmless if there is nothing behind it. */
		block->attention = false;
		set_thread_flag(TIF_SIGPENDING);
		set_thread_flag(TIF_NOTIFY_SIGNAL);
	} else if (block->vector == X86_TRAP_DB) {
		/* A watchpoint on the caller's buffer. No debugger looks into a call. */
		block->flags |= X86_EFLAGS_RF;
	} else {
		init_task_work(&thread->fault_work, handle_fault);
		up_private(task_work_add)(current, &thread->fault_work, TWA_RESUME);
	}
	return true;
}

static bool __init cpu_has_jmps(void)
{
	u32 eax, ebx, ecx, edx;

	cpuid(SAFE_CPUID_LEAF, &eax, &ebx, &ecx, &edx);
	return ebx == SAFE_CPUID_EBX && ecx == SAFE_CPUID_ECX && (edx & SAFE_CPUID_EDX_SAFE);
}

int __init up_safe_native_init(void)
{
	int err;

	up_safe_native = cpu_has_jmps();
	if (!up_safe_native)
		return 0;
	err = up_safe_window_init() ?: up_safe_thread_init();
	if (err)
		return err;
	err = up_redirect_register(&signal_ops, "arch_do_signal_or_restart", on_signal);
	if (err)
		up_safe_thread_exit();
	return err;
}

void up_safe_native_exit(void)
{
	if (!up_safe_native)
		return;
	up_redirect_unregister(&signal_ops);
	up_safe_thread_exit();
}
