// SPDX-License-Identifier: GPL-2.0
/* The ways in that the kernel takes itself: the gate, a trapped JMPS, and a nested call. */
#include <linux/module.h>
#include <linux/sched/signal.h>
#include <linux/sched/task_stack.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "../core/private.h"
#include "run.h"

static_assert(offsetof(struct up_safe_call, library) == UP_SAFE_CALL_LIBRARY);
static_assert(UP_SAFE_MAX_DEPTH == SAFE_DEPTH);

/* A call that is made on the way back to user space. It holds the module. */
struct request {
	struct callback_head work;
	unsigned long address;
	unsigned long arguments[UP_SAFE_ARGUMENTS];
};

/* Also leaves the library. */
static noinline long run(const struct up_safe_target *target, const unsigned long *arguments,
			 enum up_safe_way way, struct up_safe_call *parent)
{
	struct up_safe_call call;
	long result;

	up_safe_call_init(&call, way, target->library);
	call.parent = parent;
	if (parent)
		call.callers = parent->callers + 1;
	result = up_safe_run(&call, target->function, arguments[0], arguments[1], arguments[2],
			     arguments[3]);
	up_safe_leave(target->cpu);
	return result;
}

long up_safe_call_nested(struct up_safe_call *parent, unsigned long address,
			 const unsigned long *arguments)
{
	struct up_safe_target target;
	int err;

	if (parent->callers + 1 >= UP_SAFE_MAX_DEPTH)
		return -ELOOP;
	err = up_safe_admit(address, UP_SAFE_NESTED, parent, &target);
	if (err)
		return err;
	/* The processor can make the next one by itself. If not, we are asked again. */
	if (up_safe_native && parent->way == UP_SAFE_PERMIT)
		up_safe_thread_permit(target.library);
	return run(&target, arguments, parent->way, parent);
}

/*
 * Seccomp can end the thread inside safe code, and the task work that was to
 * run after ours would be lost. So ours goes round again until it is the last.
 */
bool up_safe_work_is_last(struct callback_head *work)
{
	return !work->next || up_private(task_work_add)(current, work, TWA_RESUME);
}

static bool submit(task_work_func_t function, gfp_t flags, const struct request *contents)
{
	struct request *request = kmemdup(contents, sizeof(*contents), flags | __GFP_NOWARN);

	if (request && try_module_get(THIS_MODULE)) {
		init_task_work(&request->work, function);
		if (!up_private(task_work_add)(current, &request->work, TWA_RESUME))
			return true;
		module_put(THIS_MODULE);
	}
	kfree(request);
	return false;
}

/* False if the request is not to be served now, or ever. */
static bool take(struct callback_head *work, struct request *contents)
{
	struct request *request = container_of(work, struct request, work);

	if (!up_safe_work_is_last(work))
		return false;
	*contents = *request;
	kfree(request);
	if (!(current->flags & PF_EXITING))
		return true;
	module_put(THIS_MODULE);
	return false;
}

static void late_gate(struct callback_head *work)
{
	struct pt_regs *regs = task_pt_regs(current);
	struct up_safe_target target;
	struct request request;
	int err;

	if (!take(work, &request))
		return;
	err = up_safe_admit(request.address, UP_SAFE_LATE_GATE, NULL, &target);
	/* The library holds it from here on. */
	module_put(THIS_MODULE);
	regs->dx = err ?: run(&target, request.arguments, UP_SAFE_LATE_GATE, NULL);
}

long up_safe_gate(void)
{
	struct pt_regs *regs = task_pt_regs(current);
	struct up_safe_target target;
	int err;

	if (unlikely(up_safe_gate_is_watched())) {
		struct request request = {
			.address = regs->dx,
			.arguments = { regs->r10, regs->r8, regs->r9, regs->bx },
		};

		return submit(late_gate, GFP_KERNEL, &request) ? 0 : -ENOMEM;
	}
	err = up_safe_admit(regs->dx, UP_SAFE_GATE, NULL, &target);
	if (err)
		regs->dx = err;
	else
		up_safe_run_gate(&target, UP_SAFE_GATE, regs);
	return 0;
}

/* The register that JMPS can name with @number. */
static unsigned long operand(const struct pt_regs *regs, unsigned int number)
{
	const unsigned long values[] = {
		regs->ax, regs->cx, regs->dx, regs->bx, regs->sp, regs->bp, regs->si, regs->di,
	};

	return values[number % ARRAY_SIZE(values)];
}

static bool is_jmps(const u8 *code)
{
	return code[0] == 0x0f && code[1] == SAFE_OPCODE && (code[2] & ~7) == SAFE_MODRM_JMPS;
}

/* Leaves the registers as RETS would. */
static void complete_jmps(struct pt_regs *regs, long result)
{
	regs->ax = result;
	regs->cx = regs->dx = regs->si = regs->di = 0;
	regs->r8 = regs->r9 = regs->r10 = regs->r11 = 0;
	regs->ip += SAFE_INSN_SIZE;
	regs->flags &= ~X86_EFLAGS_RF;
}

/* Whether the thread may now run its JMPS again, natively. */
static bool permit(unsigned long address)
{
	struct up_safe_target target;
	int err;

	if (up_safe_admit(address, UP_SAFE_PERMIT, NULL, &target))
		return false;
	err = up_safe_thread_permit(target.library);
	up_safe_leave(target.cpu);
	return !err;
}

/* Task work runs before any signal is taken, so the registers are still the trap's. */
static void trapped(struct callback_head *work)
{
	struct pt_regs *regs = task_pt_regs(current);
	struct up_safe_target target;
	struct request request;
	u8 code[SAFE_INSN_SIZE];
	int err;

	if (!take(work, &request))
		return;
	if (copy_from_user(code, (void __user *)regs->ip, sizeof(code)) || !is_jmps(code)) {
		force_sig(SIGILL);
		goto put;
	}
	request.address = operand(regs, code[2]);
	if (up_safe_native && permit(request.address))
		goto put;

	err = up_safe_admit(request.address, UP_SAFE_TRAP, NULL, &target);
	module_put(THIS_MODULE);
	if (err == -EINVAL)
		force_sig(SIGSEGV);
	else
		complete_jmps(regs, err ?: run(&target, request.arguments, UP_SAFE_TRAP, NULL));
	return;
put:
	module_put(THIS_MODULE);
}

/* Any other program's bad instruction is none of our business. */
static bool may_be_jmps(struct pt_regs *regs)
{
	u8 code[SAFE_INSN_SIZE];
	unsigned int i;

	if (!user_64bit_mode(regs))
		return false;
	if (!copy_from_user_nofault(code, (void __user *)regs->ip, sizeof(code)))
		return is_jmps(code) && up_safe_in_window(operand(regs, code[2]));
	/* The page has just gone, and cannot be fetched from here. */
	for (i = 0; i < 8; i++)
		if (up_safe_in_window(operand(regs, i)))
			return true;
	return false;
}

/* Takes a #UD from user space, with interrupts off. Returns whether it was ours. */
bool up_safe_trap(struct pt_regs *regs)
{
	struct request request = { .arguments = { regs->di, regs->si, regs->dx, regs->cx } };

	if (!may_be_jmps(regs))
		return false;
	if (!submit(trapped, GFP_ATOMIC, &request))
		complete_jmps(regs, -ENOMEM);
	return true;
}
