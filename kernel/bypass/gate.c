// SPDX-License-Identifier: GPL-2.0
/*
 * The shortcut for ioctl. If that is safecall's gate, this runs the function without it.
 *
 * Only loop.S calls this file, and expects it to keep no register but %rbp. So
 * Kbuild lets the compiler save no others.
 */
#include "../safecall/run.h"
#include "run.h"

/*
 * Unlike a trace's address it is positive. The loop then goes on to up_run_ran(). As a plain
 * constant it would be loaded first, and take an instruction and %rax from each safe call.
 */
static __always_inline struct up_trace *other_ioctl(void)
{
	struct up_trace *marker;

	asm volatile("mov $1, %k0" : "=r" (marker));
	return marker;
}

/* For a thread that has no signal, seccomp, audit or tracepoint. */
notrace struct up_trace *up_gate_reached(struct up_chain *chain, unsigned long call)
{
	struct pt_regs *regs = chain->regs;
	struct up_safe_target function;

	if (unlikely(!up_safe_match_ioctl(regs, &function)))
		return other_ioctl();
	reach_call(chain, regs, call);
	up_safe_enter(function.cpu, UP_SAFE_DIRECT);
	end_run();
	regs->ax = 0;
	up_safe_run_gate(&function, UP_SAFE_DIRECT, regs);
	return after_call(chain, chain->site);
}
