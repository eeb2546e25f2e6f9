/* SPDX-License-Identifier: GPL-2.0 */
/* Every difference between the supported kernels, but for those in compat_asm.h. */
#ifndef UP_CORE_COMPAT_H
#define UP_CORE_COMPAT_H

#include <linux/fs.h>
#include <linux/ftrace.h>
#include <linux/mm.h>
#include <linux/sched.h>
#include <linux/timer.h>
#include <linux/version.h>
#include <linux/vtime.h>

/* The chain stands in for part of the entry code, which has been read for these two. */
#if LINUX_VERSION_MAJOR != 6 || (LINUX_VERSION_PATCHLEVEL != 1 && LINUX_VERSION_PATCHLEVEL != 12)
#error "underpass supports Linux 6.1 and 6.12"
#endif

#ifdef CONFIG_PREEMPT_RT
#error "underpass runs traces with preemption off, and does not support PREEMPT_RT"
#endif

#if !defined(CONFIG_SMP) || defined(CONFIG_UNWINDER_GUESS)
#error "underpass needs CONFIG_SMP, and the ORC or the frame-pointer unwinder, to interrupt traces"
#endif

#if LINUX_VERSION_PATCHLEVEL == 1

#define UP_VMALLOC_RANGE			__vmalloc_node_range
#define UP_PTRACE_READS_DISPATCH		false
#define UP_PF_NO_USER_CODE			(PF_KTHREAD | PF_IO_WORKER)
#define ftrace_regs_set_instruction_pointer	ftrace_instruction_pointer_set
#define up_get_page(mm, address, flags, page) \
	get_user_pages_remote(mm, address, 1, flags, page, NULL, NULL)
#define UP_PINS_NEED_CARE			true
#define up_bpf_is_plain_mode(class, mode)	((class) == BPF_ST && (mode) == BPF_NOSPEC)
#define up_lease_t				struct file_lock
#define up_lease_ops_t				const struct lock_manager_operations
#define up_lease_alloc				locks_alloc_lock
#define up_lease_free				locks_free_lock
#define up_lease_field(lease, name)		((lease)->fl_##name)
#define up_first_argument(fregs)		((fregs)->regs.di)
#define up_second_argument(fregs)		((fregs)->regs.si)
#define UP_PERF_CONTEXTS			perf_nr_task_contexts
#define up_perf_contexts(task)			((task)->perf_event_ctxp)
#define up_has_perf_context(task) \
	((task)->perf_event_ctxp[perf_hw_context] || (task)->perf_event_ctxp[perf_sw_context])
#define UP_KFUNC_SET_FLAGS			0
#define up_map_has_special_fields(map) \
	(map_value_has_spin_lock(map) || map_value_has_timer(map) || map_value_has_kptrs(map))
#define UP_CPU_OFFSETS() \
	DEFINE(CPU_SOFTIRQ_PENDING, offsetof(irq_cpustat_t, __softirq_pending))
#define up_register_direct			register_ftrace_direct_multi
#define up_unregister_direct			unregister_ftrace_direct_multi
#ifndef __uninitialized
#define __uninitialized				__attribute__((__uninitialized__))
#endif

#else
#include <linux/filelock.h>

#define UP_PINS_NEED_CARE			false
#define up_bpf_is_plain_mode(class, mode) \
	((class) == BPF_ST ? (mode) == BPF_NOSPEC : (class) == BPF_LDX && (mode) == BPF_MEMSX)
#define up_lease_t				struct file_lease
#define up_lease_ops_t				const struct lease_manager_operations
#define up_lease_alloc				locks_alloc_lease
#define up_lease_free				locks_free_lease
#define up_lease_field(lease, name)		((lease)->c.flc_##name)

#define UP_VMALLOC_RANGE			__vmalloc_node_range_noprof
#define UP_PTRACE_READS_DISPATCH		true
#define UP_PF_NO_USER_CODE			(PF_KTHREAD | PF_USER_WORKER)
#define up_first_argument(fregs)		(((struct pt_regs *)(fregs))->di)
#define up_second_argument(fregs)		(((struct pt_regs *)(fregs))->si)
#define UP_PERF_CONTEXTS			1
#define up_perf_contexts(task)			(&(task)->perf_event_ctxp)
#define up_has_perf_context(task)		((task)->perf_event_ctxp)
#define up_get_page(mm, address, flags, page) \
	get_user_pages_remote(mm, address, 1, flags, page, NULL)
#define UP_KFUNC_SET_FLAGS			BTF_SET8_KFUNCS
#define up_map_has_special_fields(map)		(!IS_ERR_OR_NULL((map)->record))
#define UP_CPU_OFFSETS() do {					\
	OFFSET(CPU_CURRENT, pcpu_hot, current_task);		\
	OFFSET(CPU_PREEMPT_COUNT, pcpu_hot, preempt_count);	\
	OFFSET(CPU_SOFTIRQ_PENDING, pcpu_hot, softirq_pending);	\
} while (0)
#define up_register_direct			register_ftrace_direct
#define up_unregister_direct(ops, address)	unregister_ftrace_direct(ops, address, false)

#endif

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
