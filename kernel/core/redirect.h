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

#endif
