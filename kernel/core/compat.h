/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Every difference between kernels, but for those in compat_asm.h. The build finds the
 * UP_HAS_ traits in the kernel's headers; see traits.list.
 */
#ifndef UP_CORE_COMPAT_H
#define UP_CORE_COMPAT_H

#include <linux/btf.h>
#include <linux/btf_ids.h>
#include <linux/fs.h>
#include <linux/ftrace.h>
#include <linux/mm.h>
#include <linux/sched.h>
#include <linux/timer.h>
#include <linux/vtime.h>

#ifdef UP_HAS_VMALLOC_NOPROF
#define UP_VMALLOC_RANGE			__vmalloc_node_range_noprof
#else
#define UP_VMALLOC_RANGE			__vmalloc_node_range
#endif

#ifdef UP_HAS_POKE_SYNC
#define UP_POKE_SYNC				text_poke_sync
#else
#define UP_POKE_SYNC				smp_text_poke_sync_each_cpu
#endif

/* up_seccomp_permits() takes the function. It does not return if the thread is killed. */
#if defined(UP_HAS_SECCOMP_PERMIT)
#define UP_SECCOMP				__seccomp_permit_syscall
#define up_seccomp_permits(function)		function()
#elif defined(UP_HAS_SECCOMP_DATA)
#define UP_SECCOMP				__secure_computing
#define up_seccomp_permits(function)		(function(NULL) != -1)
#else
#define UP_SECCOMP				__secure_computing
#define up_seccomp_permits(function)		(function() != -1)
#endif

/* The tracepoints of a call's entry and exit. up_fire() takes the function for one of them. */
#ifdef UP_HAS_TRACE_CALL
#define UP_TRACE_ENTRY				trace_syscall_enter
#define UP_TRACE_EXIT				trace_syscall_exit
#define up_fire(function, regs, value)		function(regs, value)
#else
#include <linux/rcupdate_trace.h>
#include <trace/events/syscalls.h>
#define UP_TRACE_ENTRY				__traceiter_sys_enter
#define UP_TRACE_EXIT				__traceiter_sys_exit
#ifdef UP_HAS_FAULTABLE_TRACEPOINTS
#define up_probes_lock				rcu_read_lock_trace
#define up_probes_unlock			rcu_read_unlock_trace
#else
#define up_probes_lock()			preempt_disable_notrace()
#define up_probes_unlock()			preempt_enable_notrace()
#endif
#define up_fire(function, regs, value) do {	\
	up_probes_lock();			\
	function(NULL, regs, value);		\
	up_probes_unlock();			\
} while (0)
#endif

#if defined(UP_HAS_TRACE_CALL) && !defined(UP_HAS_TRACE_CALL_NUMBER)
#define up_fire_entry(function, regs, nr)	((void)(nr), function(regs))
#else
#define up_fire_entry				up_fire
#endif

#define UP_PTRACE_READS_DISPATCH		__is_defined(UP_HAS_DISPATCH_CONFIG)

#ifdef PF_USER_WORKER
#define UP_PF_NO_USER_CODE			(PF_KTHREAD | PF_USER_WORKER)
#else
#define UP_PF_NO_USER_CODE			(PF_KTHREAD | PF_IO_WORKER)
#endif

#ifdef _TIF_NEED_RESCHED_LAZY
#define UP_RESCHED_WORK				(_TIF_NEED_RESCHED | _TIF_NEED_RESCHED_LAZY)
#else
#define UP_RESCHED_WORK				_TIF_NEED_RESCHED
#endif

#ifdef UP_HAS_FTRACE_POINTER_SET
#define ftrace_regs_set_instruction_pointer	ftrace_instruction_pointer_set
#endif
#define up_first_argument(fregs)		(((struct pt_regs *)(fregs))->di)
#define up_second_argument(fregs)		(((struct pt_regs *)(fregs))->si)
#define up_fourth_argument(fregs)		(((struct pt_regs *)(fregs))->cx)

#ifdef UP_HAS_DIRECT_MULTI
#define up_register_direct			register_ftrace_direct_multi
#define up_unregister_direct			unregister_ftrace_direct_multi
#else
#define up_register_direct			register_ftrace_direct
#define up_unregister_direct(ops, address)	unregister_ftrace_direct(ops, address, false)
#endif

/* The release that took this argument away also made long pins safe for every mapping. */
#ifdef UP_HAS_GUP_VMAS
#define UP_PINS_NEED_CARE			true
#define up_get_page(mm, address, flags, page) \
	get_user_pages_remote(mm, address, 1, flags, page, NULL, NULL)
#else
#define UP_PINS_NEED_CARE			false
#define up_get_page(mm, address, flags, page) \
	get_user_pages_remote(mm, address, 1, flags, page, NULL)
#endif

#ifdef UP_HAS_FILELOCK_HEADER
#include <linux/filelock.h>
#endif
#ifdef UP_HAS_FILE_LEASE
#define up_lease_t				struct file_lease
#define up_lease_ops_t				const struct lease_manager_operations
#define up_lease_alloc				locks_alloc_lease
#define up_lease_free				locks_free_lease
#define up_lease_field(lease, name)		((lease)->c.flc_##name)
#else
#define up_lease_t				struct file_lock
#define up_lease_ops_t				const struct lock_manager_operations
#define up_lease_alloc				locks_alloc_lock
#define up_lease_free				locks_free_lock
#define up_lease_field(lease, name)		((lease)->fl_##name)
#endif

#ifdef UP_HAS_LEASE_CONFLICT
static inline int up_lease_conflict(struct file *file, int type)
{
	return inode_is_open_for_write(file_inode(file)) ? -EAGAIN : 0;
}

#define UP_LEASE_MORE_OPS			.lm_open_conflict = up_lease_conflict,
#else
#define UP_LEASE_MORE_OPS
#endif

#ifdef UP_HAS_HIDDEN_D_OP
#define up_dentry_operations(super)		((super)->__s_d_op)
#else
#define up_dentry_operations(super)		((super)->s_d_op)
#endif

#ifdef UP_HAS_PERF_CONTEXT_ARRAY
#define UP_PERF_CONTEXTS			perf_nr_task_contexts
#define up_perf_contexts(task)			((task)->perf_event_ctxp)
#define up_has_perf_context(task) \
	((task)->perf_event_ctxp[perf_hw_context] || (task)->perf_event_ctxp[perf_sw_context])
#else
#define UP_PERF_CONTEXTS			1
#define up_perf_contexts(task)			(&(task)->perf_event_ctxp)
#define up_has_perf_context(task)		((task)->perf_event_ctxp)
#endif

#ifdef BTF_SET8_KFUNCS
#define UP_KFUNC_SET_FLAGS			BTF_SET8_KFUNCS
#else
#define UP_KFUNC_SET_FLAGS			0
#endif
/* Where there is no such flag, every argument has to be trusted. */
#ifndef KF_TRUSTED_ARGS
#define KF_TRUSTED_ARGS				0
#endif

#ifdef UP_HAS_MAP_RECORD
#define up_map_has_special_fields(map)		(!IS_ERR_OR_NULL((map)->record))
#else
#define up_map_has_special_fields(map) \
	(map_value_has_spin_lock(map) || map_value_has_timer(map) || map_value_has_kptrs(map))
#endif

/* Older kernels have neither the name nor any instruction with this mode. */
#define UP_BPF_MEMSX				0x80
#define up_bpf_is_plain_mode(class, mode) \
	((class) == BPF_ST ? (mode) == BPF_NOSPEC : (class) == BPF_LDX && (mode) == UP_BPF_MEMSX)
/* The offset of a move that only the verifier emits, from 6.10 on: it makes a CPU's own address. */
#define UP_BPF_ADDR_PERCPU			(-1)

#if defined(UP_HAS_HOT_AREA)
#define UP_CPU_OFFSETS() do {					\
	OFFSET(CPU_CURRENT, pcpu_hot, current_task);		\
	OFFSET(CPU_PREEMPT_COUNT, pcpu_hot, preempt_count);	\
	OFFSET(CPU_SOFTIRQ_PENDING, pcpu_hot, softirq_pending);	\
} while (0)
#elif defined(UP_HAS_SOFTIRQ_VARIABLE)
#define UP_CPU_OFFSETS()			do { } while (0)
#else
#define UP_CPU_OFFSETS() \
	DEFINE(CPU_SOFTIRQ_PENDING, offsetof(irq_cpustat_t, __softirq_pending))
#endif

#ifdef UP_HAS_CPUID_API
#include <asm/cpuid/api.h>
#endif
#ifndef UP_HAS_WRMSRQ
#define wrmsrq					wrmsrl
#endif

#ifndef __uninitialized
#define __uninitialized				__attribute__((__uninitialized__))
#endif

/* Whether the scheduler has queued this work to look over the task's concurrency ids. */
static inline bool up_is_cid_work(const struct callback_head *work)
{
#if defined(CONFIG_SCHED_MM_CID) && defined(UP_HAS_CID_WORK)
	return work == &current->cid_work;
#else
	return false;
#endif
}

#if defined(CONFIG_RSEQ) && defined(UP_HAS_RSEQ_USER_IRQ)
#define UP_RSEQ_WORK				_TIF_RSEQ

/*
 * Such a kernel looks at a critical section only after an interrupt from user space, and
 * not after a system call. A trace can enter one, so a chain counts as such an interrupt.
 * The kernel forgets that whenever it has looked.
 */
static inline void up_rseq_expect_user_code(void)
{
	WRITE_ONCE(current->rseq.event.user_irq, true);
}
#else
#define UP_RSEQ_WORK				0

static inline void up_rseq_expect_user_code(void)
{
}
#endif

/* With FRED, the syscall instruction leaves %rcx and %r11 as they are. */
static __always_inline bool up_syscall_sets_registers(void)
{
#ifdef CONFIG_X86_FRED
	return !cpu_feature_enabled(X86_FEATURE_FRED);
#else
	return true;
#endif
}

/* With the mmap lock held for writing, waits for the faults that hold only their mapping's lock. */
static inline void up_wait_for_faults(struct mm_struct *mm)
{
#ifdef CONFIG_PER_VMA_LOCK
	VMA_ITERATOR(mappings, mm, 0);
	struct vm_area_struct *vma;

	for_each_vma(mappings, vma)
		vma_start_write(vma);
#endif
}

/* Whether this CPU has no tick. The thread may move to another at any time. */
static inline bool up_is_tickless(void)
{
#ifdef CONFIG_VIRT_CPU_ACCOUNTING_GEN
	return vtime_accounting_enabled_cpu(raw_smp_processor_id());
#else
	return false;
#endif
}

static inline bool up_has_shadow_stack(void)
{
#ifdef CONFIG_X86_USER_SHADOW_STACK
	return current->thread.features;
#else
	return false;
#endif
}

#endif
