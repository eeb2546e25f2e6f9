/* SPDX-License-Identifier: GPL-2.0 */
/* The differences between kernels that assembly sees. */
#ifndef UP_CORE_COMPAT_ASM_H
#define UP_CORE_COMPAT_ASM_H

#ifdef UP_HAS_HOT_AREA
#define UP_CURRENT			PER_CPU_VAR(pcpu_hot + CPU_CURRENT)
#define UP_PREEMPT_COUNT		PER_CPU_VAR(pcpu_hot + CPU_PREEMPT_COUNT)
#else
#define UP_CURRENT			PER_CPU_VAR(current_task)
#define UP_PREEMPT_COUNT		PER_CPU_VAR(__preempt_count)
#endif

#if defined(UP_HAS_HOT_AREA)
#define UP_SOFTIRQ_PENDING		PER_CPU_VAR(pcpu_hot + CPU_SOFTIRQ_PENDING)
#elif defined(UP_HAS_SOFTIRQ_VARIABLE)
#define UP_SOFTIRQ_PENDING		PER_CPU_VAR(__softirq_pending)
#else
#define UP_SOFTIRQ_PENDING		PER_CPU_VAR(irq_stat + CPU_SOFTIRQ_PENDING)
#endif

#ifdef CALL_DEPTH_ACCOUNT
#define UP_CALL_DEPTH_ACCOUNT		CALL_DEPTH_ACCOUNT
#else
#define UP_CALL_DEPTH_ACCOUNT
#endif

/* Tracking the depth of calls needs a function's padding before whatever is called. */
#ifdef SYM_F_ALIGN
#define UP_CALLED_CODE_START(name)	SYM_START(name, SYM_L_GLOBAL, SYM_F_ALIGN)
#else
#define UP_CALLED_CODE_START(name)	SYM_CODE_START(name)
#endif

/* As up_syscall_sets_registers(): jumps to the label if not. */
.macro UP_IF_FRED label
#ifdef CONFIG_X86_FRED
	ALTERNATIVE "", "jmp \label", X86_FEATURE_FRED
#endif
.endm

/* The whole of the preemption count is zero only if the scheduler wants the CPU. Needs the offsets. */
#ifdef PREEMPT_COUNT_SIZE
#if PREEMPT_COUNT_SIZE == 8
#define UP_PREEMPT_SIZED(operation)	operation##q
#elif PREEMPT_COUNT_SIZE == 4
#define UP_PREEMPT_SIZED(operation)	operation##l
#endif
#endif

#endif
