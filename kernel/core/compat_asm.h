/* SPDX-License-Identifier: GPL-2.0 */
/* The differences between the supported kernels that assembly sees. */
#ifndef UP_CORE_COMPAT_ASM_H
#define UP_CORE_COMPAT_ASM_H

#include <linux/version.h>

#if LINUX_VERSION_PATCHLEVEL == 1

#define UP_CURRENT			PER_CPU_VAR(current_task)
#define UP_PREEMPT_COUNT		PER_CPU_VAR(__preempt_count)
#define UP_SOFTIRQ_PENDING		PER_CPU_VAR(irq_stat + CPU_SOFTIRQ_PENDING)
#define UP_CALL_DEPTH_ACCOUNT
#define UP_CALLED_CODE_START(name)	SYM_CODE_START(name)

#else

#define UP_CURRENT			PER_CPU_VAR(pcpu_hot + CPU_CURRENT)
#define UP_PREEMPT_COUNT		PER_CPU_VAR(pcpu_hot + CPU_PREEMPT_COUNT)
#define UP_SOFTIRQ_PENDING		PER_CPU_VAR(pcpu_hot + CPU_SOFTIRQ_PENDING)
#define UP_CALL_DEPTH_ACCOUNT		CALL_DEPTH_ACCOUNT
/* Tracking the depth of calls needs a function's padding before whatever is called. */
#define UP_CALLED_CODE_START(name)	SYM_START(name, SYM_L_GLOBAL, SYM_F_ALIGN)

#endif

#endif
