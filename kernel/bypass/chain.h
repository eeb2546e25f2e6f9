/* SPDX-License-Identifier: GPL-2.0 */
/* What the parts of the chain share: chain.c, loop.S, and the files that this calls. */
#ifndef UP_BYPASS_CHAIN_H
#define UP_BYPASS_CHAIN_H

#include "bypass.h"

/* As many as handlers.inc lists. */
#define UP_HANDLERS		64

/* Equal to no task's syscall_work, with or without seccomp. */
#define UP_NO_SHORTCUTS		ULONG_MAX

/* Whether the kernel watches softirqs or preemption being switched, so that only C may do it. */
#define UP_RUNS_ARE_TRACKED	(IS_ENABLED(CONFIG_TRACE_IRQFLAGS) || \
				 IS_ENABLED(CONFIG_DEBUG_PREEMPT) || \
				 IS_ENABLED(CONFIG_TRACE_PREEMPT_TOGGLE))

static inline struct up_thread *up_chain_thread(struct up_chain *chain)
{
	return container_of(chain, struct up_thread, chain);
}

/* loop.S. It follows paths and makes their calls, until none is left or anything else is due. */
void up_loop(struct up_chain *chain);
void up_loop_ran(void);
void up_loop_held(void);
void up_loop_ioctl(void);
extern const unsigned long up_loop_shortcuts[UP_HANDLERS];

/* run.c. The last two return the trace to enter, within a run, or NULL, outside one. */
void up_run_begin(void);
void up_run_end(void);
struct up_trace *up_run_ran(struct up_chain *chain, u32 exit, u64 target);
struct up_trace *up_run_held(struct up_chain *chain);

/* gate.c. It returns the same. */
struct up_trace *up_gate_reached(struct up_chain *chain, unsigned long call);

#endif
