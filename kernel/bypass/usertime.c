// SPDX-License-Identifier: GPL-2.0
/*
 * Makes a trace's time user time, for the timers and samplers that count only that.
 *
 * A tick that finds an image running is booked as a user tick. A perf sampler on
 * a software clock that leaves out the kernel drops its sample there, so the run
 * is ended and the sample taken from the program's own registers.
 */
#include <linux/perf_event.h>
#include <linux/sched/signal.h>
#include <asm/irq_regs.h>

#include "../core/private.h"
#include "../core/probe.h"
#include "../core/redirect.h"
#include "bypass.h"

/* More than this many samplers would have to fire within the last steps of one run. */
#define MAX_DUE	16

/* Preemption stays off until they are sampled, so RCU keeps the events from being freed. */
struct due_samples {
	unsigned int count;
	struct perf_event *events[MAX_DUE];
};

static DEFINE_PER_CPU(struct due_samples, due_samples);
static struct ftrace_ops tick_ops;
static unsigned long clock_sampler __ro_after_init;

/* For a timer's interrupt. */
static notrace bool is_in_image(void)
{
	const struct pt_regs *regs = get_irq_regs();

	return this_cpu_read(up_running.task) && in_hardirq() && regs && up_arena_contains(regs->ip);
}

/* Only the accounting may take it for a user tick. RCU would report a quiescent state. */
static notrace void on_tick(unsigned long ip, unsigned long parent_ip, struct ftrace_ops *ops,
			    struct ftrace_regs *fregs)
{
	if (is_in_image())
		up_second_argument(fregs) = 1;
}

static notrace void on_timer(void *data, struct hrtimer *timer, ktime_t *now)
{
	struct due_samples *due;
	struct perf_event *event;

	if ((unsigned long)timer->function != clock_sampler || !is_in_image())
		return;
	due = this_cpu_ptr(&due_samples);
	event = container_of(timer, struct perf_event, hw.hrtimer);
	if (!event->attr.exclude_kernel || event->attr.exclude_user || due->count == MAX_DUE)
		return;
	due->events[due->count++] = event;
	/* With this flag the run ends in up_usertime_sample(), even if it reaches a call. */
	set_thread_flag(TIF_NOTIFY_SIGNAL);
}

static struct up_probe expiry_probe = { "hrtimer_expire_entry", on_timer };

static noinline void take_samples(struct due_samples *due, struct pt_regs *regs)
{
	struct perf_sample_data data;

	/* Another CPU takes an event away through an interrupt. */
	local_irq_disable();
	while (due->count) {
		struct perf_event *event = due->events[--due->count];

		if (event->state != PERF_EVENT_STATE_ACTIVE || event->oncpu != smp_processor_id())
			continue;
		perf_sample_data_init(&data, 0, event->hw.last_period);
		if (up_private(perf_event_overflow)(event, &data, regs))
			event->pmu->stop(event, 0);
	}
	local_irq_enable();
}

/* Takes the samples that fell due in the run that has just ended. Preemption is still off. */
void up_usertime_sample(struct pt_regs *regs)
{
	if (unlikely(__this_cpu_read(due_samples.count)))
		take_samples(this_cpu_ptr(&due_samples), regs);
}

/* A hardware counter that leaves out the kernel stands still in a trace. */
static bool misses_traces(struct perf_event *event)
{
	const struct perf_event_attr *attr = &event->attr;

	if (!attr->sample_period || !attr->exclude_kernel ||
	    READ_ONCE(event->state) <= PERF_EVENT_STATE_OFF)
		return false;
	/* The type does not tell: later kernels give each clock one of its own. */
	return !is_software_event(event) || (unsigned long)event->hw.hrtimer.function != clock_sampler;
}

/* Whether the thread has a sampler of user mode that runs on anything but a software clock. */
bool up_usertime_has_other_sampler(void)
{
	const struct perf_event_context *context;
	struct perf_event *event;
	bool found = false;
	unsigned int i;

	rcu_read_lock();
	for (i = 0; i < UP_PERF_CONTEXTS; i++) {
		context = READ_ONCE(up_perf_contexts(current)[i]);
		if (context)
			list_for_each_entry_rcu(event, &context->event_list, event_entry)
				found |= misses_traces(event);
	}
	rcu_read_unlock();
	return found;
}

/* Whether a timer is armed on the user time of the thread or of its process. */
bool up_usertime_has_timer(void)
{
	const struct signal_struct *signal = current->signal;

	return READ_ONCE(current->posix_cputimers.bases[CPUCLOCK_VIRT].nextevt) != U64_MAX ||
	       READ_ONCE(signal->posix_cputimers.bases[CPUCLOCK_VIRT].nextevt) != U64_MAX;
}

int __init up_usertime_init(void)
{
	int err;

	clock_sampler = up_private_find("perf_swevent_hrtimer");
	if (!clock_sampler)
		return -ENOENT;
	err = up_probes_register(&expiry_probe, 1);
	if (err)
		return err;
	err = up_redirect_observe(&tick_ops, "account_process_tick", on_tick);
	if (err)
		up_probes_unregister(&expiry_probe, 1);
	return err;
}

void up_usertime_exit(void)
{
	up_redirect_unregister(&tick_ops);
	up_probes_unregister(&expiry_probe, 1);
}
