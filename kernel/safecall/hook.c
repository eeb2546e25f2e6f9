// SPDX-License-Identifier: GPL-2.0
/*
 * The gate's shortcut. On its way to the device an ioctl passes the security
 * modules and a search of the requests that every file has, which together cost
 * nearly a second system call. A hook on the handler makes the call at once, if
 * the caller's credentials have been admitted to the library on this CPU before.
 *
 * The entry code has run by then, so ptrace and the tracepoints see the call as
 * ever. Under seccomp or audit it goes on to the device. So does every call if
 * there is no hook, which makes the gate slower and changes nothing else.
 */
#include <linux/module.h>

#include "../core/private.h"
#include "../core/redirect.h"
#include "run.h"

static_assert(UP_SAFE_GATE_REQUEST == UP_IOC_SAFE_CALL);
static_assert(offsetof(struct pt_regs, si) == UP_SAFE_REGS_SI);

static bool gate_hook = true;
module_param(gate_hook, bool, 0444);
MODULE_PARM_DESC(gate_hook, "Shorten safe calls with a hook on ioctl, once a library is loaded");

static struct ftrace_ops ioctl_ops;
static unsigned long handler;	/* to be hooked, or 0 if that is not to be tried (again) */
static bool hooked;

/*
 * Returns whether it has made the call. No file is held: the library holds the
 * module, and the module's exit waits for a task that is preempted in its text.
 */
notrace bool up_safe_hook_call(struct pt_regs *regs)
{
	struct up_safe_target target;

	if (unlikely(up_safe_gate_is_watched()))
		return false;
	preempt_disable();
	if (unlikely(!up_safe_match_ioctl(regs, &target))) {
		preempt_enable();
		return false;
	}
	up_safe_enter(target.cpu, UP_SAFE_GATE);
	preempt_enable();
	up_safe_run_gate(&target, UP_SAFE_GATE, regs);
	return true;
}

/* Every ioctl on the machine pays a few instructions for the hook, so it waits for a library. */
void up_safe_hook_attach(void)
{
	int err;

	lockdep_assert_held(&up_safe_registry.lock);
	if (!handler)
		return;
	err = up_redirect_call_at(&ioctl_ops, handler, up_safe_hook_entry);
	if (err)
		pr_notice("cannot hook ioctl, so the gate of safe functions is slower: error %d\n",
			  err);
	hooked = !err;
	handler = 0;
}

int __init up_safe_hook_init(void)
{
	handler = gate_hook ? up_private_lookup("__x64_sys_ioctl") : 0;
	return 0;
}

void up_safe_hook_exit(void)
{
	if (hooked)
		up_redirect_uncall(&ioctl_ops, up_safe_hook_entry);
}
