// SPDX-License-Identifier: GPL-2.0
/*
 * Who may enter a library, and who is in it.
 *
 * A call is admitted with preemption off, so a grace period waits for every
 * admission under way. What one has found out is remembered: by its CPU, as the
 * credentials that passed, and with JMPS as the thread's permit. Calls that are
 * remembered look at nothing else. To take a grant away or to pause a library
 * is therefore to change the rule, wait a grace period, and forget.
 */
#include <linux/delay.h>

#include "run.h"

#define PAUSE_PATIENCE	(2 * HZ)

/* The library that is being upgraded, if any. The registry's lock allows only one. */
static const struct up_safe_library *paused;
static DECLARE_WAIT_QUEUE_HEAD(resumed);

/* Whether @library is one of those that @call is in. */
static bool is_within(const struct up_safe_call *call, const struct up_safe_library *library)
{
	for (; call; call = call->callers ? call->parent : NULL)
		if (call->library == library)
			return true;
	return false;
}

/* Gives -EAGAIN if the call has to wait for a pause to end. */
static noinline int examine(unsigned long address, const struct up_safe_library *library,
			    const struct up_safe_call *parent)
{
	bool is_paused;

	if (address % BIT(SAFE_ENTRY_SHIFT) || !up_safe_in_window(address))
		return -EINVAL;
	if (!library)
		return -ENOENT;
	is_paused = READ_ONCE(paused) == library;
	/* The pause is waiting for a call that is inside already, so that one must not wait too. */
	if (is_paused && !is_within(parent, library))
		return -EAGAIN;
	if (up_safe_slot(library, address) >= library->slots)
		return up_safe_image_spans(library, address) ? -EINVAL : -ENOENT;
	if (!up_listing_allows(&library->listing))
		return -EACCES;
	/* Credentials never change, so those that have passed need only be recognised. */
	if (!is_paused)
		put_cred(xchg(&this_cpu_ptr(library->cpu)->allowed, get_current_cred()));
	return 0;
}

/*
 * Enters the library that has the entry point @address, or says why not. It may
 * sleep, so the caller holds the module. @parent is NULL unless the call is nested.
 */
int up_safe_admit(unsigned long address, enum up_safe_way way, const struct up_safe_call *parent,
		  struct up_safe_target *target)
{
	for (;;) {
		int err = 0;

		target->library = NULL;
		preempt_disable();
		if (!up_safe_match(address, target))
			err = examine(address, target->library, parent);
		if (!err)
			up_safe_enter(target->cpu, way);
		preempt_enable();
		if (likely(err != -EAGAIN))
			return err;
		/* The library may be freed meanwhile, so its address is only compared. */
		wait_event(resumed, READ_ONCE(paused) != target->library);
	}
}

/* Whether the current thread may have a permit. The answer holds until the caller's RCU unlock. */
bool up_safe_may_permit(const struct up_safe_library *library)
{
	return READ_ONCE(paused) != library && up_listing_allows(&library->listing);
}

void up_safe_forget_credentials(struct up_safe_library *library)
{
	int cpu;

	for_each_possible_cpu(cpu)
		put_cred(xchg(&per_cpu_ptr(library->cpu, cpu)->allowed, NULL));
}

/* A grace period has passed since the rule changed. Afterwards every call is examined anew. */
void up_safe_forget(struct up_safe_library *library)
{
	up_safe_forget_credentials(library);
	/* For the admissions that had just recognised their caller. */
	synchronize_rcu_expedited();
	if (up_safe_native)
		up_safe_thread_evict(library);
}

unsigned long up_safe_count_entered(const struct up_safe_library *library, enum up_safe_way way)
{
	unsigned long sum = 0;
	int cpu;

	for_each_possible_cpu(cpu)
		sum += READ_ONCE(per_cpu_ptr(library->cpu, cpu)->entered[way]);
	return sum;
}

static bool kernel_is_inside(const struct up_safe_library *library)
{
	unsigned long inside = 0;
	int cpu, way;

	for_each_possible_cpu(cpu)
		inside -= READ_ONCE(per_cpu_ptr(library->cpu, cpu)->left);
	/* In this order, no call is counted as having left and not as having entered. */
	smp_rmb();
	for (way = 0; way < UP_SAFE_WAYS; way++)
		inside += up_safe_count_entered(library, way);
	return inside;
}

/* For a library that admits no more calls from outside. Once it is empty it stays so. */
bool up_safe_is_empty(const struct up_safe_library *library)
{
	/* First, since whoever is in an unloaded library may yet give a thread a permit. */
	bool busy = kernel_is_inside(library);

	return !(up_safe_native && up_safe_thread_evict(library)) && !busy;
}

/*
 * Holds new calls until up_safe_resume(), which must follow in any case. Returns
 * whether those in progress have ended: a caller can stall its call for ever.
 */
bool up_safe_pause(struct up_safe_library *library)
{
	unsigned long deadline;

	lockdep_assert_held(&up_safe_registry.lock);
	WRITE_ONCE(paused, library);
	synchronize_rcu_expedited();
	up_safe_forget(library);
	deadline = jiffies + PAUSE_PATIENCE;
	while (!up_safe_is_empty(library)) {
		if (time_after(jiffies, deadline))
			return false;
		usleep_range(500, 1000);
	}
	return true;
}

void up_safe_resume(void)
{
	/* An admission that has read the old build's function must still find the pause. */
	synchronize_rcu_expedited();
	WRITE_ONCE(paused, NULL);
	wake_up_all(&resumed);
}
