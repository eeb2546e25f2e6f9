// SPDX-License-Identifier: GPL-2.0
/* Takes over calls to a kernel function, as a live patch does. */
#include "private.h"
#include "redirect.h"

static int __init explain(struct ftrace_ops *ops, const char *name, int err)
{
	if (err) {
		pr_err("cannot hook %s: error %d; ftrace is off, or a live patch or BPF has it\n",
		       name, err);
		ftrace_free_filter(ops);
	}
	return err;
}

static int __init aim(struct ftrace_ops *ops, const char *name)
{
	unsigned long address = up_private_find(name);

	return address ? explain(ops, name, ftrace_set_filter_ip(ops, address, 0, 0)) : -ENOENT;
}

static int __init attach(struct ftrace_ops *ops, const char *name, ftrace_func_t handler,
			 unsigned long flags)
{
	ops->func = handler;
	/*
	 * PERMANENT keeps ftrace_enabled=0 from taking the hook away. DYNAMIC
	 * makes unregistering wait for handlers that are still running.
	 */
	ops->flags = flags | FTRACE_OPS_FL_PERMANENT | FTRACE_OPS_FL_DYNAMIC;
	return aim(ops, name) ?: explain(ops, name, register_ftrace_function(ops));
}

int __init up_redirect_register(struct ftrace_ops *ops, const char *name, ftrace_func_t handler)
{
	return attach(ops, name, handler, FTRACE_OPS_FL_IPMODIFY);
}

int __init up_redirect_observe(struct ftrace_ops *ops, const char *name, ftrace_func_t handler)
{
	return attach(ops, name, handler, 0);
}

void up_redirect_unregister(struct ftrace_ops *ops)
{
	unregister_ftrace_function(ops);
	ftrace_free_filter(ops);
}

/* ftrace sets the flags of these itself. The module's other hooks keep it enabled. */
int __init up_redirect_call(struct ftrace_ops *ops, const char *name, void (*entry)(void))
{
	return aim(ops, name) ?: explain(ops, name, up_register_direct(ops, (unsigned long)entry));
}

int up_redirect_call_at(struct ftrace_ops *ops, unsigned long address, void (*entry)(void))
{
	int err = ftrace_set_filter_ip(ops, address, 0, 0) ?:
		  up_register_direct(ops, (unsigned long)entry);

	if (err)
		ftrace_free_filter(ops);
	return err;
}

/* A task may still be in @entry afterwards. */
void up_redirect_uncall(struct ftrace_ops *ops, void (*entry)(void))
{
	up_unregister_direct(ops, (unsigned long)entry);
	ftrace_free_filter(ops);
}
