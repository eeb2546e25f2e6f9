// SPDX-License-Identifier: GPL-2.0
#include "call.h"

bool up_call_inner[NR_syscalls] __ro_after_init;

void __init up_call_init(void)
{
	static const unsigned short outer[] __initconst = {
#include "outer_calls.inc"
	};
	unsigned int i;

	memset(up_call_inner, true, sizeof(up_call_inner));
	for (i = 0; i < ARRAY_SIZE(outer); i++)
		up_call_inner[outer[i]] = false;
}

/* Returns whether the call is to be made. */
static bool filter(void)
{
	unsigned long sleeps = current->nvcsw;
	bool allowed = up_private(__secure_computing)(NULL) != -1;

	/*
	 * It may have stopped for a tracer, which can change any register and be
	 * gone again. Asking for exit work makes our caller look at them afresh.
	 */
	if (current->nvcsw != sleeps)
		set_thread_flag(TIF_NOTIFY_RESUME);
	return allowed;
}

void up_call_make_checked(struct pt_regs *regs)
{
	unsigned long filtered = up_call_filtered(current);
	unsigned int nr;

	/* What the entry code leaves there, for a filter that skips the call. */
	regs->ax = -ENOSYS;
	if (test_syscall_work(SECCOMP) && !filter())
		return;
	/* A tracer that attached just now may have changed it, for SECCOMP_RET_TRACE. */
	nr = syscall_get_nr(current, regs);
	if (audit_context())
		up_private(__audit_syscall_entry)(nr, regs->di, regs->si, regs->dx, regs->r10);
	if (nr < NR_syscalls) {
		regs->ax = filtered;
		regs->ax = up_private(x64_sys_call)(regs, array_index_nospec(nr, NR_syscalls));
	}
}
