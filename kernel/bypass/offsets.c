// SPDX-License-Identifier: GPL-2.0
/* The constants that loop.S needs. The build turns this into .offsets.inc. */
#include <linux/kbuild.h>

#include "chain.h"

static void __used offsets(void)
{
	OFFSET(CHAIN_TASK, up_chain, task);
	OFFSET(CHAIN_REGS, up_chain, regs);
	OFFSET(CHAIN_SITE, up_chain, site);
	OFFSET(CHAIN_SHORTCUT_WORK, up_chain, shortcut_work);
	OFFSET(CHAIN_FS_BASE, up_chain, fs_base);
	OFFSET(CHAIN_LEFT, up_chain, left);
	OFFSET(SITE_TRACE, up_site, trace);
	OFFSET(SITE_TALLY, up_site, tally);
	OFFSET(SITE_IP, up_site, ip);
	OFFSET(TALLY_BYPASSED, up_site_tally, counts.bypassed);
	OFFSET(TRACE_ENTRY, up_trace, entry);
	OFFSET(TRACE_BLOCKERS, up_trace, blockers);
	OFFSET(TRACE_SITES, up_trace, sites);
	OFFSET(RUNNING_TASK, up_running, task);
	OFFSET(RUNNING_TRACE, up_running, trace);

	OFFSET(REGS_AX, pt_regs, ax);
	OFFSET(REGS_CX, pt_regs, cx);
	OFFSET(REGS_R11, pt_regs, r11);
	OFFSET(REGS_ORIG_AX, pt_regs, orig_ax);
	OFFSET(REGS_IP, pt_regs, ip);
	OFFSET(REGS_FLAGS, pt_regs, flags);
	OFFSET(TASK_FLAGS, task_struct, thread_info.flags);
	OFFSET(TASK_WORK, task_struct, thread_info.syscall_work);
	OFFSET(TASK_SECCOMP_MODE, task_struct, seccomp.mode);
	OFFSET(TASK_FILTER, task_struct, seccomp.filter);
	OFFSET(TASK_FILTER_COUNT, task_struct, seccomp.filter_count);
	DEFINE(PREEMPT_COUNT_OFFSET, UP_PREEMPT_COUNT_OFFSET);
	DEFINE(SOFTIRQ_PENDING_OFFSET, UP_SOFTIRQ_PENDING_OFFSET);
	DEFINE(RUN_COUNT, SOFTIRQ_DISABLE_OFFSET);
	DEFINE(RUNS_ARE_TRACKED, UP_RUNS_ARE_TRACKED);
	DEFINE(SIGNAL_WORK, UP_SIGNAL_WORK);
	DEFINE(WORK_SECCOMP, SYSCALL_WORK_SECCOMP);
	DEFINE(MODE_FILTER, SECCOMP_MODE_FILTER);

	DEFINE(SLOT_EXIT, UP_SLOT_EXIT);
	DEFINE(SLOT_TARGET, UP_SLOT_TARGET);
	DEFINE(SLOT_FS, UP_SLOT_FS);
	DEFINE(SLOT_LOW, UP_SLOT_LOW);
	DEFINE(SLOT_HIGH, UP_SLOT_HIGH);
	DEFINE(FRAME_REGS, UP_FRAME_REGS);
	DEFINE(ADDRESS_BITS, UP_ADDRESS_BITS);
}
