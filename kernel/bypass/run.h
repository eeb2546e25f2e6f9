/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The steps of loop.S, for the C code that stands in for parts of it.
 *
 * A run lasts from a call's return to the next call, and has softirqs off. So it
 * is not preempted, its faults are not handled but fixed up, its traces are not
 * freed, and interrupts leave the FPU's registers to it. Whoever drops stale code
 * takes the traces away, and then waits for each CPU that shows a run in that
 * address space.
 */
#ifndef UP_BYPASS_RUN_H
#define UP_BYPASS_RUN_H

#include <linux/interrupt.h>

#include "chain.h"

static __always_inline void begin_run(const struct task_struct *task)
{
	local_bh_disable();
	__this_cpu_write(up_running.task, task);
	barrier();
}

/* As up_run_end(), with no call unless a softirq or the scheduler is waiting. */
static __always_inline void end_run(void)
{
	if (!UP_RUNS_ARE_TRACKED) {
		__this_cpu_write(up_running.task, NULL);
		barrier();
		__preempt_count_sub(SOFTIRQ_DISABLE_OFFSET - 1);
		barrier();
		if (unlikely(local_softirq_pending()))
			__preempt_count_add(SOFTIRQ_DISABLE_OFFSET - 1);
		else if (unlikely(__preempt_count_dec_and_test()))
			local_bh_disable();
		else
			return;
	}
	up_run_end();
}

/* Starts a run at @site, if the loop is to go on and there is a trace. */
static __always_inline struct up_trace *after_call(struct up_chain *chain, struct up_site *site)
{
	struct up_trace *trace;

	if (!--chain->left)
		return NULL;
	begin_run(chain->task);
	trace = rcu_dereference_bh(site->trace);
	if (unlikely(!trace))
		up_run_end();
	return trace;
}

/* Does what the syscall instruction of the trace's @call would. Returns that site. */
static __always_inline struct up_site *reach_call(struct up_chain *chain, struct pt_regs *regs,
						  unsigned long call)
{
	const struct up_trace *trace = __this_cpu_read(up_running.trace);
	struct up_site *site = trace->sites[call];

	this_cpu_inc(trace->tally->counts.bypassed);
	chain->site = site;
	regs->orig_ax = regs->ax;
	regs->ip = site->ip;
	if (up_syscall_sets_registers()) {
		regs->cx = regs->ip;
		regs->r11 = regs->flags;
	}
	return site;
}

#endif
