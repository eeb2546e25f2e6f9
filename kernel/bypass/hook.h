/* SPDX-License-Identifier: GPL-2.0 */
#ifndef UP_BYPASS_HOOK_H
#define UP_BYPASS_HOOK_H

#include "bypass.h"

/* Tells our setting from one that the program made for itself. */
#define UP_ARMED_LENGTH	0xffffffff75703031UL

void up_hook_entry(void);
int up_hook_enter(struct pt_regs *regs, struct up_thread *thread);
void up_hook_yield(void);
void up_hook_arm(struct task_struct *task);
void up_hook_disarm(void);
bool up_hook_is_foreign(struct task_struct *task);

/* The hook begins with preemption off. Unlike preempt_enable(), this undoes that on every kernel. */
static __always_inline void up_hook_allow_preemption(void)
{
	if (unlikely(__preempt_count_dec_and_test()))
		up_hook_yield();
}

/* For a thread that is inside, and holds a reference for that. */
static __always_inline void up_hook_leave(struct up_thread *thread, struct pt_regs *regs)
{
	if (unlikely(thread->release))
		up_sleeper_leave(thread, regs);
	thread->inside = false;
	up_thread_put(thread);
}

#endif
