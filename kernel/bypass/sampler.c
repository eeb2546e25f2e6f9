// SPDX-License-Identifier: GPL-2.0
/*
 * Shows perf the program, where a sampler has found a trace of it.
 *
 * The sample gets user registers with the address of the trace's next point, so it is
 * named and unwound like one from user space. The run is not disturbed. Samplers that
 * leave out the kernel never get here; see usertime.c.
 *
 * This runs in interrupts and NMIs, and takes no lock.
 */
#include <linux/perf_event.h>
#include <linux/sched/task_stack.h>

#include "../core/private.h"
#include "../core/redirect.h"
#include "bypass.h"

#define OVERFLOW_FUNCTION	"__perf_event_overflow"

/* One for an interrupt, and one for an NMI on top of that. */
static DEFINE_PER_CPU(struct pt_regs, user_regs[2]);
static struct ftrace_ops overflow_ops;
static bool is_hooked;

/* The thread's registers are those from before the run, but for these two. */
static notrace void describe(struct pt_regs *user, const struct pt_regs *regs)
{
	const struct up_image *image = __this_cpu_read(up_running.trace)->image;
	unsigned long offset = regs->ip - (unsigned long)image->code;
	u32 stop;

	*user = *current_pt_regs();
	if (offset >= image->landings)
		return;
	/* A function ends with a point, at its return or its call, and need not begin with one. */
	stop = up_fault_stop(image, regs->ip);
	stop += stop < image->stop_count && image->stops[stop].offset < offset;
	user->ip = image->stops[stop].ip;
	if (image->has_frame_pointer)
		user->bp = regs->bp;
}

static notrace void on_overflow(unsigned long ip, unsigned long parent_ip, struct ftrace_ops *ops,
				struct ftrace_regs *fregs)
{
	const struct perf_event *event = (void *)up_first_argument(fregs);
	const struct pt_regs *regs = (void *)up_fourth_argument(fregs);
	struct pt_regs *user;

	/* A CPU's record of an earlier instruction can lie in a trace that is gone. */
	if (!this_cpu_read(up_running.task) || !regs || !up_arena_contains(regs->ip) ||
	    event->attr.exclude_user || event->attr.precise_ip)
		return;
	user = this_cpu_ptr(&user_regs[!!in_nmi()]);
	describe(user, regs);
	up_fourth_argument(fregs) = (unsigned long)user;
}

/* The function is the kernel's own affair, so a build may lack it. Only names are lost then. */
int __init up_sampler_init(void)
{
	is_hooked = up_private_lookup(OVERFLOW_FUNCTION) &&
		    !up_redirect_observe(&overflow_ops, OVERFLOW_FUNCTION, on_overflow);
	if (!is_hooked)
		pr_warn("perf will show the time of traces as the kernel's, with no names\n");
	return 0;
}

void up_sampler_exit(void)
{
	if (is_hooked)
		up_redirect_unregister(&overflow_ops);
}
