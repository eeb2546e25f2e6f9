// SPDX-License-Identifier: GPL-2.0
/* Loading and unloading. */
#include <linux/cc_platform.h>
#include <linux/module.h>

#include "../anycall/anycall.h"
#include "../bypass/bypass.h"
#include "../safecall/safecall.h"
#include "call.h"
#include "device.h"
#include "features.h"
#include "filter.h"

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

static int __init queue_init(void)
{
	up_workqueue = alloc_workqueue("underpass", WQ_UNBOUND, 0);
	return up_workqueue ? 0 : -ENOMEM;
}

/* Waits until nothing runs the module's code any more. */
static void queue_exit(void)
{
	rcu_barrier();
	destroy_workqueue(up_workqueue);
	/* A thread may have put its last reference and not yet left the module's text. */
	synchronize_rcu_tasks();
}

#define ALL	(UP_BYPASS | UP_ANYCALL | UP_SAFECALL)

/* Started from the top, and stopped from the bottom, if any of its features is wanted. */
static const struct part {
	unsigned int features;
	int (*init)(void);
	void (*exit)(void);
} parts[] __refconst = {
	{ UP_BYPASS, up_arena_init, up_arena_exit },
	{ UP_BYPASS, up_writer_init, up_writer_exit },
	{ ALL, queue_init, queue_exit },
	{ UP_BYPASS, up_trace_init, up_trace_exit },
	{ UP_BYPASS, up_process_init, up_process_exit },
	{ UP_BYPASS, up_reader_init, up_reader_exit },
	{ UP_BYPASS, up_fault_init, up_fault_exit },
	{ UP_BYPASS, up_interrupt_init, up_interrupt_exit },
	{ UP_BYPASS, up_usertime_init, up_usertime_exit },
	{ UP_BYPASS, up_sampler_init, up_sampler_exit },
	{ UP_BYPASS, up_selftest_run },
	{ UP_BYPASS, up_hook_init, up_hook_exit },
#ifdef UP_WITH_JMPS
	{ UP_SAFECALL, up_safe_native_init, up_safe_native_exit },
#endif
	{ UP_SAFECALL, up_safe_syscall_init, up_safe_syscall_exit },
	{ UP_SAFECALL, up_safe_fault_init, up_safe_fault_exit },
	{ UP_SAFECALL, up_safe_hook_init, up_safe_hook_exit },
	{ UP_SAFECALL, up_safe_device_init, up_safe_device_exit },
	{ UP_ANYCALL, up_anycall_init, up_anycall_exit },
	{ ALL, up_device_init, up_device_exit },
};

static void stop_parts(unsigned int started)
{
	while (started--)
		if ((parts[started].features & up_features) && parts[started].exit)
			parts[started].exit();
}

static int __init up_init(void)
{
	const char *objection = up_features & UP_BYPASS ? machine_objection() : NULL;
	unsigned int i;
	int err;

	if (objection) {
		pr_err("%s\n", objection);
		return -ENODEV;
	}
	err = up_private_init();
	if (err)
		return err;
	up_call_init();
	up_filter_init();
	up_handlers_init();

	for (i = 0; i < ARRAY_SIZE(parts); i++) {
		err = parts[i].features & up_features ? parts[i].init() : 0;
		if (err) {
			stop_parts(i);
			return err;
		}
	}
	return 0;
}

/* Every session holds the module, and everything else holds its session. */
static void __exit up_exit(void)
{
	stop_parts(ARRAY_SIZE(parts));
}

module_init(up_init);
module_exit(up_exit);
MODULE_DESCRIPTION("Runs the code between hot system calls in the kernel, sandboxed");
MODULE_LICENSE("GPL");
