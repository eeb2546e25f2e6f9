// SPDX-License-Identifier: GPL-2.0
/* The constants that the assembly files need. The build turns this into .offsets.inc. */
#include <linux/kbuild.h>

#include "chain.h"

static_assert(offsetof(struct up_thread, node.next) == 0);
static_assert(offsetof(struct up_site, node.next) == 0);

static void __used offsets(void)
{
	OFFSET(CHAIN_TASK, up_chain, task);
	OFFSET(CHAIN_REGS, up_chain, regs);
	OFFSET(CHAIN_SITE, up_chain, site);
	OFFSET(CHAIN_SHORTCUT_WORK, up_chain, shortcut_work);
	OFFSET(CHAIN_FS_BASE, up_chain, fs_base);
	OFFSET(CHAIN_LEFT, up_chain, left);
	OFFSET(SITE_TRACE, up_site, trace);
	OFFSET(SITE_IP, up_site, ip);
	OFFSET(SITE_SKIP_CALLS, up_site, skip_calls);
	OFFSET(SITE_NATIVE, up_site, native);
	DEFINE(SITE_BITS, UP_SITE_BITS);
	OFFSET(PROCESS_SITES, up_process, sites);
	OFFSET(THREAD_TASK, up_thread, task);
	OFFSET(THREAD_PROCESS, up_thread, process);
	OFFSET(THREAD_TOTALS, up_thread, totals);
	OFFSET(THREAD_STAGE_CALLS, up_thread, stage_calls);
	OFFSET(THREAD_QUICK_UNTIL, up_thread, quick_until);
	OFFSET(THREAD_ENTERED, up_thread, entered);
	OFFSET(THREAD_ONLY_COUNTS, up_thread, only_counts);
	OFFSET(THREAD_RESTING, up_thread, resting);
	OFFSET(THREAD_SESSION, up_thread, session);
	OFFSET(SESSION_TIMES, up_session, times);
	OFFSET(TIMES_COUNTED, up_times, counted);
	DEFINE(THREAD_BITS, UP_THREAD_BITS);
	OFFSET(TOTALS_ENTERED, up_totals, entered);
	OFFSET(TALLY_BYPASSED, up_site_tally, counts.bypassed);
	OFFSET(TRACE_ENTRY, up_trace, entry);
	OFFSET(TRACE_BLOCKERS, up_trace, blockers);
	OFFSET(TRACE_TALLY, up_trace, tally);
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
	UP_CPU_OFFSETS();
	DEFINE(PREEMPT_COUNT_SIZE, sizeof(PREEMPT_NEED_RESCHED));
	DEFINE(HASH_FACTOR, GOLDEN_RATIO_32);
	DEFINE(NR_PRCTL, __NR_prctl);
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
