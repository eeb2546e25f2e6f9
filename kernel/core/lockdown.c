// SPDX-License-Identifier: GPL-2.0
/* What a locked-down kernel forbids even an administrator, the module must not offer. */
#include <linux/cred.h>
#include <linux/module.h>
#include <linux/sched/task.h>
#include <linux/security.h>
#include <asm/unistd.h>

#include "lockdown.h"
#include "private.h"

/* The setting is not exported. delete_module() looks at it before it looks at its arguments. */
static bool modules_are_disabled(const struct cred *almighty)
{
	const struct cred *own = override_creds(almighty);
	struct pt_regs no_name = { .di = ULONG_MAX };
	long result = up_private(sys_call)(&no_name, __NR_delete_module);

	revert_creds(own);
	return result != -EFAULT;
}

/* Why no unsigned code may be loaded into the kernel, or NULL. */
const char *up_lockdown_objects_to_code(void)
{
	const char *reason = NULL;
	struct cred *almighty;

	if (security_locked_down(LOCKDOWN_MODULE_SIGNATURE))
		return "the kernel is locked down, and a library is unsigned kernel code";
	if (is_module_sig_enforced())
		return "the kernel loads only signed code, and a library is not signed";
	almighty = prepare_kernel_cred(&init_task);
	if (!almighty)
		return "there is no memory to check whether modules may be loaded";
	if (modules_are_disabled(almighty))
		reason = "kernel.modules_disabled is set, and a library is kernel code";
	put_cred(almighty);
	return reason;
}

/* A trace runs with the kernel's memory mapped, where speculation may read it. */
bool up_lockdown_objects_to_traces(void)
{
	return security_locked_down(LOCKDOWN_BPF_READ_KERNEL);
}
