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
/* Not per-CPU data, since an entry has to lie within 2 GiB of the arena. */
static struct exception_table_entry fixups[NR_CPUS];
static DEFINE_PER_CPU_ALIGNED(struct fxregs_state, x87_state);

/* A trace runs with preemption off, so its own exceptions see the right CPU. */
static notrace bool is_in_trace(unsigned long ip)
{
	const struct up_image *image;

	if (!up_arena_contains(ip) || !this_cpu_read(up_running.task))
		return false;
	image = this_cpu_read(up_running.trace)->image;
	return ip - (unsigned long)image->code < image->epilogue;
}

/* Records a fault of the running trace, and returns where that goes on. */
notrace unsigned long up_fault_land(unsigned long ip)
{
	const struct up_image *image = __this_cpu_read(up_running.trace)->image;
	unsigned long code = (unsigned long)image->code;

	__this_cpu_write(up_running.fault_ip, ip);
	if (ip - code >= image->landings)
		return code + image->epilogue;
	return code + image->epilogue - image->stops[up_fault_stop(image, ip)].landing;
}

static notrace const struct exception_table_entry *search_trace(unsigned long ip)
{
	struct exception_table_entry *entry = &fixups[smp_processor_id()];

	entry->fixup = up_fault_land(ip) - (unsigned long)&entry->fixup;
	/* A machine check on user memory, too, is the program's to meet natively. */
	entry->data = EX_TYPE_DEFAULT_MCE_SAFE;
	return entry;
}

static notrace void on_search(unsigned long ip, unsigned long parent_ip, struct ftrace_ops *ops,
			      struct ftrace_regs *fregs)
{
	if (is_in_trace(up_first_argument(fregs)))
		ftrace_regs_set_instruction_pointer(fregs, (unsigned long)search_trace);
}

/* A split lock raises #AC, for which the kernel searches no table. */
static int on_die(struct notifier_block *block, unsigned long reason, void *data)
{
	struct die_args *args = data;

	if (reason != DIE_TRAP || args->trapnr != X86_TRAP_AC || user_mode(args->regs))
		return NOTIFY_DONE;
	if (!is_in_trace(args->regs->ip))
		return NOTIFY_DONE;
	args->regs->ip = up_fault_land(args->regs->ip);
	return NOTIFY_STOP;
}

static struct notifier_block die_notifier = { .notifier_call = on_die };

/* The number of the last stop at or before @ip. The first is at offset 0. */
notrace u32 up_fault_stop(const struct up_image *image, unsigned long ip)
{
	unsigned long offset = ip - (unsigned long)image->code;
	u32 low = 1, high = image->stop_count;

	while (low < high) {
		u32 middle = (low + high + 1) / 2;

		if (image->stops[middle].offset <= offset)
			low = middle;
		else
			high = middle - 1;
	}
	return low;
}

/* What the x87 unit records of the instruction at @ip, which may start with prefixes. */
static u16 x87_opcode_at(const struct up_image *image, unsigned long ip)
{
	u32 at = ip - (unsigned long)image->code;

	while (at + 2 < image->code_size && (image->code[at] & 0xf8) != 0xd8)
		at++;
	return at + 2 <= image->code_size ? (image->code[at] & 7) << 8 | image->code[at + 1] : 0;
}

/* The x87 unit records its last instruction. It must be the program's, not ours. */
void up_fault_hide_x87_pointer(const struct up_image *image)
{
	struct fxregs_state *state = this_cpu_ptr(&x87_state);
	const struct up_stop *stop;

	asm volatile("fxsaveq %0" : "=m" (*state));
	if (state->rip - (unsigned long)image->code >= image->code_size)
		return;
	stop = &image->stops[up_fault_stop(image, state->rip)];
	/* Some CPUs record the opcode only for an unmasked exception, and else keep an older one. */
	if (state->fop == x87_opcode_at(image, state->rip))
		state->fop = stop->x87_opcode;
	state->rip = stop->ip;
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
