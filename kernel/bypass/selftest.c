// SPDX-License-Identifier: GPL-2.0
/*
 * Runs two traces as the module is loaded, so that a kernel on which they go wrong is refused.
 * The first makes a call, and the second keeps its result and then faults.
 */
#include <linux/audit.h>
#include <linux/mman.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "chain.h"

#define FIRST_SITE	0x1000
#define SECOND_SITE	0x2000
#define FAULT_IP	0x3000
/* An interrupt can end a run. */
#define ATTEMPTS	3
/* No call has this number, so the test uses up no shortcut. */
#define NO_GUESS	0xffff

struct sample {
	struct up_point point;
	u8 code[17];
};

/* Each ends with movl $1, UP_SLOT_EXIT(%rsp). */
static const struct sample samples[] __initconst = {
	/* mov $__NR_gettid, %eax; nopl 0(%rax, %rax) */
	{ { .ip = SECOND_SITE, .kind = UP_POINT_CALL, .x87_opcode = NO_GUESS },
	  { 0xb8, __NR_gettid, 0, 0, 0, 0x0f, 0x1f, 0x44, 0, 0, 0xc7, 0x04, 0x24, 1, 0, 0, 0 } },
	/* mov %rax, %rbx; mov 0, %eax */
	{ { .ip = FAULT_IP, .kind = UP_EXIT_FAULT },
	  { 0x48, 0x89, 0xc3, 0x8b, 0x04, 0x25, 0, 0, 0, 0, 0xc7, 0x04, 0x24, 1, 0, 0, 0 } },
};

/* Stand-ins that nothing else can find. */
struct rig {
	struct up_session session;
	struct up_process process;
	struct up_thread thread;
	struct work_struct work;
	bool has_passed;
};

static int __init install(struct up_process *process, unsigned long ip, unsigned long sample)
{
	struct up_site *site = up_site_get(process, ip);
	struct up_fragment request = { .install = {
		.site = ip,
		.code = sample + offsetof(struct sample, code),
		.code_size = sizeof_field(struct sample, code),
		.epilogue = sizeof_field(struct sample, code),
		.points = sample + offsetof(struct sample, point),
		.point_count = 1,
	} };
	int err = site ? up_trace_install(process, &request) : -ENOMEM;

	/* A worker never clears the flags that ask for a return to user space. */
	if (!err)
		rcu_dereference_protected(site->trace, true)->blockers = 0;
	return err;
}

/* Traces come from user memory, so the loader's process lends some. */
static int __init install_all(struct up_process *process)
{
	unsigned long page = vm_mmap(NULL, 0, PAGE_SIZE, PROT_READ | PROT_WRITE,
				     MAP_PRIVATE | MAP_ANONYMOUS, 0);
	int err;

	if (IS_ERR_VALUE(page))
		return page;
	err = copy_to_user((void __user *)page, samples, sizeof(samples)) ? -EFAULT : 0;
	err = err ?: install(process, FIRST_SITE, page);
	err = err ?: install(process, SECOND_SITE, page + sizeof(*samples));
	vm_munmap(page, PAGE_SIZE);
	return err;
}

/* In a worker, since the loader's own call may be filtered, and has an audit record open. */
static void run(struct work_struct *work)
{
	struct rig *rig = container_of(work, struct rig, work);
	struct pt_regs regs = { .flags = X86_EFLAGS_IF | X86_EFLAGS_FIXED };
	struct up_chain *chain = &rig->thread.chain;
	struct audit_context *audit = audit_context();

	*chain = (struct up_chain){
		.task = current,
		.regs = &regs,
		.site = up_site_find(&rig->process, FIRST_SITE),
		.work = READ_ONCE(current_thread_info()->syscall_work),
		.shortcut_work = UP_NO_SHORTCUTS,
		.left = ARRAY_SIZE(samples),
	};
	/* Nothing would close a worker's record. */
	audit_set_context(current, NULL);
	up_loop(chain);
	audit_set_context(current, audit);
	rig->has_passed = chain->in_code && chain->path.exit == UP_EXIT_FAULT &&
			  regs.ip == FAULT_IP && regs.bx == task_pid_vnr(current) && !in_atomic();
}

int __init up_selftest_run(void)
{
	struct rig *rig = kvzalloc(sizeof(*rig), GFP_KERNEL);
	unsigned int attempt;
	int err;

	if (!rig)
		return -ENOMEM;
	refcount_set(&rig->session.refs, 1);
	xa_init(&rig->session.images);
	spin_lock_init(&rig->process.lock);
	rig->process.session = &rig->session;
	rig->process.user = INVALID_UID;
	rig->thread.session = &rig->session;
	rig->thread.process = &rig->process;
	INIT_WORK(&rig->work, run);

	err = install_all(&rig->process);
	for (attempt = 0; attempt < ATTEMPTS && !err && !rig->has_passed; attempt++) {
		queue_work(up_workqueue, &rig->work);
		flush_work(&rig->work);
	}
	if (err) {
		pr_err("cannot install the self-test's traces: error %d\n", err);
	} else if (!rig->has_passed) {
		pr_err("the self-test has failed: a trace's call or fault goes wrong on this kernel\n");
		err = -ENODEV;
	}

	spin_lock(&rig->process.lock);
	up_site_drop_all(&rig->process);
	spin_unlock(&rig->process.lock);
	up_trace_await_retired();
	up_site_free_all(&rig->process);
	xa_destroy(&rig->session.images);
	kvfree(rig);
	return err;
}
