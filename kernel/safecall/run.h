/* SPDX-License-Identifier: GPL-2.0 */
/* Runs a safe function in the kernel. Inline, because this is what a direct call costs. */
#ifndef UP_SAFECALL_RUN_H
#define UP_SAFECALL_RUN_H

#include <linux/audit.h>
#include <linux/fdtable.h>
#include <linux/objtool.h>
#include <asm/nospec-branch.h>

#include "../core/compat.h"
#include "safecall.h"

/* Anything but an entry point gives a number that is too large. */
static __always_inline unsigned long up_safe_slot(const struct up_safe_library *library,
						  unsigned long address)
{
	return ror64(address - library->address, SAFE_ENTRY_SHIFT);
}

/*
 * Whether @address is an entry point that the current task is known to be
 * allowed. Preemption must stay off from here to up_safe_enter().
 */
static __always_inline bool up_safe_match(unsigned long address, struct up_safe_target *target)
{
	struct up_safe_library *library;
	unsigned long slot;

	library = rcu_dereference_sched(up_safe_open[up_safe_domain(address)]);
	if (unlikely(!library))
		return false;
	slot = up_safe_slot(library, address);
	target->library = library;
	target->cpu = library->cpu;
	/* Every element is a function, so that this holds under speculation too. */
	target->function = library->functions[slot % UP_SAFE_MAX_ENTRIES];
	return likely(slot < library->slots &&
		      __this_cpu_read(target->cpu->allowed) == current_cred());
}

static __always_inline void up_safe_enter(struct up_safe_cpu __percpu *cpu, enum up_safe_way way)
{
	this_cpu_inc(cpu->entered[way]);
}

static __always_inline void up_safe_leave(struct up_safe_cpu __percpu *cpu)
{
	/* x86 keeps the call's stores ahead of this one. */
	barrier();
	this_cpu_inc(cpu->left);
}

#define UP_SAFE_KEEP(value, place)	"movq " value ", %c[resume] + 8 * " #place "(%%r15)\n\t"

/* Runs @function, having noted how to go on if it faults. */
static __always_inline long up_safe_run(struct up_safe_call *call, unsigned long function,
					unsigned long a, unsigned long b, unsigned long c,
					unsigned long d)
{
	asm volatile("lea %[call], %%r15\n\t"
		     UP_SAFE_KEEP("$1f", 0) UP_SAFE_KEEP("%%rsp", 1) UP_SAFE_KEEP("%%rbp", 2)
		     UP_SAFE_KEEP("%%rbx", 3) UP_SAFE_KEEP("%%r12", 4) UP_SAFE_KEEP("%%r13", 5)
		     UP_SAFE_KEEP("%%r14", 6)
		     CALL_NOSPEC
		     "1:\n\t"
		     ANNOTATE_NOENDBR
		     : [thunk_target] "+a" (function), "+D" (a), "+S" (b), "+d" (c), "+c" (d),
		       [call] "+m" (*call), ASM_CALL_CONSTRAINT
		     : [resume] "i" (offsetof(struct up_safe_call, resume))
		     : "r8", "r9", "r10", "r11", "r15", "cc", "memory");
	return function;
}

static __always_inline void up_safe_call_init(struct up_safe_call *call, enum up_safe_way way,
					      struct up_safe_library *library)
{
	call->locks = 0;
	call->way = way;
	call->callers = 0;
	call->library = library;
}

/*
 * Whether the gate has to put off its call until the ioctl has returned. A system
 * call of the function's would find the ioctl's audit record open, and a filter
 * that ended the thread would leave the ioctl's file held.
 */
static __always_inline bool up_safe_gate_is_watched(void)
{
	return test_syscall_work(SECCOMP) || audit_context();
}

/* Makes the gate's call that @regs hold, but for its status, and leaves the library. */
static __always_inline void up_safe_run_gate(const struct up_safe_target *target,
					     enum up_safe_way way, struct pt_regs *regs)
{
	struct up_safe_call call __uninitialized;

	up_safe_call_init(&call, way, target->library);
	regs->dx = up_safe_run(&call, target->function, regs->r10, regs->r8, regs->r9, regs->bx);
	up_safe_leave(call.library->cpu);
}

/* With preemption off its memory stays a file's, even if another thread closes it. */
static __always_inline const struct file *up_safe_peek_file(unsigned int fd)
{
	const struct fdtable *table = rcu_dereference_sched(current->files->fdt);
	unsigned long mask = array_index_mask_nospec(fd, table->max_fds);

	return (void *)(mask & (unsigned long)rcu_dereference_sched(table->fd[fd & mask]));
}

/* As up_safe_match(), for the arguments of an ioctl that may be the gate's. */
static __always_inline bool up_safe_match_ioctl(const struct pt_regs *regs,
						struct up_safe_target *target)
{
	const struct file *file;

	if ((u32)regs->si != UP_IOC_SAFE_CALL)
		return false;
	file = up_safe_peek_file(regs->di);
	/* A file that is being closed may give either answer. */
	return likely(file && data_race(file->f_op) == &up_safe_operations) &&
	       up_safe_match(regs->dx, target);
}

#endif
