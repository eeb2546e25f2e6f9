// SPDX-License-Identifier: GPL-2.0
/* Loading and unloading. */
#include <linux/cc_platform.h>
#include <linux/module.h>

#include "../bypass/bypass.h"
#include "call.h"
#include "device.h"

struct workqueue_struct *up_workqueue;

static const char *__init machine_objection(void)
{
	if (!boot_cpu_has(X86_FEATURE_BMI2))
		return "this CPU lacks BMI2, which the sandbox's masks need";
	if (boot_cpu_has(X86_FEATURE_XENPV))
		return "Xen PV maps its hypervisor where the sandbox needs a hole";
	if (cc_platform_has(CC_ATTR_GUEST_MEM_ENCRYPT))
		return "a confidential guest emulates some instructions differently in ring 0";
	return NULL;
}

/* Waits until nothing runs the module's code any more. */
static void drain(void)
{
	rcu_barrier();
	destroy_workqueue(up_workqueue);
	/* A thread may have put its last reference and not yet left the module's text. */
	synchronize_rcu_tasks();
}

static int __init up_init(void)
{
	const char *objection = machine_objection();
	int err;

	if (objection) {
		pr_err("%s\n", objection);
		return -ENODEV;
	}
	err = up_private_init();
	if (err)
		return err;
	up_call_init();

	up_workqueue = alloc_workqueue("underpass", WQ_UNBOUND, 0);
	if (!up_workqueue)
		return -ENOMEM;
	err = up_arena_init();
	if (err)
		goto destroy_workqueue;
	err = up_writer_init();
	if (err)
		goto exit_arena;
	err = up_fault_init();
	if (err)
		goto exit_writer;
	err = up_hook_init();
	if (err)
		goto exit_fault;
	err = up_device_init();
	if (err)
		goto exit_hook;
	return 0;

exit_hook:
	up_hook_exit();
exit_fault:
	up_fault_exit();
exit_writer:
	up_writer_exit();
exit_arena:
	up_arena_exit();
destroy_workqueue:
	drain();
	return err;
}

/* Every session holds the module, and everything else holds its session. */
static void __exit up_exit(void)
{
	up_device_exit();
	up_hook_exit();
	up_fault_exit();
	drain();
	up_writer_exit();
	up_arena_exit();
}

module_init(up_init);
module_exit(up_exit);
MODULE_DESCRIPTION("Runs the code between hot system calls in the kernel, sandboxed");
MODULE_LICENSE("GPL");
