// SPDX-License-Identifier: GPL-2.0
/*
 * Turns any exception in a trace into an exit before the faulting instruction.
 * The program then runs that instruction itself, so demand paging, copy-on-write
 * and signals all happen natively.
 *
 * The kernel looks for a fixup in its own table, then in the modules'. We answer
 * that second search for the trace that this CPU is running, so no table of
 * instructions is needed and the kernel's own fixups never come our way.
 */
#include <linux/kdebug.h>
#include <asm/extable_fixup_types.h>
#include <asm/fpu/types.h>
#include <asm/trapnr.h>

#include "../core/redirect.h"
#include "bypass.h"

static struct ftrace_ops search_ops;
static DEFINE_PER_CPU_ALIGNED(struct fxregs_state, x87_state);

/* A trace runs with preemption off, so its own exceptions see the right CPU. */
static notrace struct up_trace *trace_at(unsigned long ip)
{
	struct up_trace *trace = this_cpu_read(up_running.trace);

	if (!up_arena_contains(ip) || !this_cpu_read(up_running.mm_mark))
		return NULL;
	return ip - (unsigned long)trace->code < trace->epilogue ? trace : NULL;
}

static notrace const struct exception_table_entry *search_trace(unsigned long ip)
{
	__this_cpu_write(up_running.fault_ip, ip);
	return __this_cpu_read(up_running.trace)->fixup;
}

static notrace void on_search(unsigned long ip, unsigned long parent_ip, struct ftrace_ops *ops,
			      struct ftrace_regs *fregs)
{
	if (trace_at(up_first_argument(fregs)))
		ftrace_regs_set_instruction_pointer(fregs, (unsigned long)search_trace);
}

/* A split lock raises #AC, for which the kernel searches no table. */
static int on_die(struct notifier_block *block, unsigned long reason, void *data)
{
	struct die_args *args = data;
	struct up_trace *trace;

	if (reason != DIE_TRAP || args->trapnr != X86_TRAP_AC || user_mode(args->regs))
		return NOTIFY_DONE;
	trace = trace_at(args->regs->ip);
	if (!trace)
		return NOTIFY_DONE;
	__this_cpu_write(up_running.fault_ip, args->regs->ip);
	args->regs->ip = (unsigned long)trace->code + trace->epilogue;
	return NOTIFY_STOP;
}

static struct notifier_block die_notifier = { .notifier_call = on_die };

/* Fills in a trace's one fixup, which will lie at @entry_address. */
void up_fault_link(struct exception_table_entry *entry, unsigned long entry_address,
		   unsigned long epilogue)
{
	*entry = (struct exception_table_entry){
		.fixup = epilogue - (entry_address + offsetof(struct exception_table_entry, fixup)),
		/* A machine check on user memory, too, is the program's to meet natively. */
		.data = EX_TYPE_DEFAULT_MCE_SAFE,
	};
}

/* The number of the last stop at or before @ip. The first is at offset 0. */
u32 up_fault_stop(const struct up_trace *trace, unsigned long ip)
{
	unsigned long offset = ip - (unsigned long)trace->code;
	u32 low = 1, high = trace->stop_count;

	while (low < high) {
		u32 middle = (low + high + 1) / 2;

		if (trace->stops[middle].offset <= offset)
			low = middle;
		else
			high = middle - 1;
	}
	return low;
}

/* The x87 unit records its last instruction. It must be the program's, not ours. */
void up_fault_hide_x87_pointer(const struct up_trace *trace)
{
	struct fxregs_state *state = this_cpu_ptr(&x87_state);
	const struct up_stop *stop;

	asm volatile("fxsaveq %0" : "=m" (*state));
	if (state->rip - (unsigned long)trace->code >= trace->code_size)
		return;
	stop = &trace->stops[up_fault_stop(trace, state->rip)];
	state->rip = stop->ip;
	/* Some CPUs record the opcode only for an unmasked exception. */
	if (state->fop)
		state->fop = stop->x87_opcode;
	asm volatile("fxrstorq %0" : : "m" (*state));
}

int __init up_fault_init(void)
{
	int err = up_redirect_register(&search_ops, "search_module_extables", on_search);

	if (err)
		return err;
	err = register_die_notifier(&die_notifier);
	if (err)
		up_redirect_unregister(&search_ops);
	return err;
}

void up_fault_exit(void)
{
	unregister_die_notifier(&die_notifier);
	up_redirect_unregister(&search_ops);
}
