/* SPDX-License-Identifier: GPL-2.0 */
#ifndef UP_CORE_REDIRECT_H
#define UP_CORE_REDIRECT_H

#include "compat.h"

/*
 * Calls @handler on entry to the kernel function @name. The handler may send
 * the call elsewhere with ftrace_regs_set_instruction_pointer().
 */
int up_redirect_register(struct ftrace_ops *ops, const char *name, ftrace_func_t handler);
/* The same for a handler that sends the call nowhere else, and so hinders no live patch. */
int up_redirect_observe(struct ftrace_ops *ops, const char *name, ftrace_func_t handler);
void up_redirect_unregister(struct ftrace_ops *ops);

/* The cheapest way: the function's first instruction calls @entry, which keeps its arguments. */
int up_redirect_call(struct ftrace_ops *ops, const char *name, void (*entry)(void));
/* The same at any time, for a function that has been looked up. @ops serves for one attempt. */
int up_redirect_call_at(struct ftrace_ops *ops, unsigned long address, void (*entry)(void));
void up_redirect_uncall(struct ftrace_ops *ops, void (*entry)(void));

#endif
