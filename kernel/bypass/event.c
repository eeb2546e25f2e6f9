// SPDX-License-Identifier: GPL-2.0
/* Questions for the supervisor. A site has at most one open at a time. */
#include <linux/cred.h>
#include <linux/mm.h>
#include <linux/ptrace.h>
#include <linux/sched/task_stack.h>
#include <linux/slab.h>
#include <linux/uaccess.h>
#include <asm/fsgsbase.h>

#include "bypass.h"

struct up_queued_event {
	struct list_head node;
	struct up_question question;
};

static struct up_queued_event *event_create(struct up_process *process, u32 kind)
{
	struct up_queued_event *queued = kzalloc(sizeof(*queued), UP_GFP_PROCESS);

	if (queued) {
		queued->question.event.kind = kind;
		queued->question.event.process = process->id;
	}
	return queued;
}

static void event_post(struct up_session *session, struct up_queued_event *queued)
{
	spin_lock(&session->lock);
	list_add_tail(&queued->node, &session->events);
	WRITE_ONCE(session->event_count, session->event_count + 1);
	spin_unlock(&session->lock);
	wake_up_interruptible(&session->event_wait);
}

/* Whoever hears of a process must hear of its end, so that event is made first. */
static bool introduce(struct up_process *process)
{
	struct up_queued_event *gone;

	if (READ_ONCE(process->last_event))
		return true;
	gone = event_create(process, UP_EVENT_GONE);
	if (gone && cmpxchg(&process->last_event, NULL, gone))
		kfree(gone);
	return gone;
}

/* Takes no fault, which the program could notice. */
static u32 copy_stack(u8 *to, unsigned long sp)
{
	u32 first = min_t(u32, UP_EVENT_STACK, PAGE_SIZE - offset_in_page(sp));

	if (copy_from_user_nofault(to, (void __user *)sp, first))
		return 0;
	if (copy_from_user_nofault(to + first, (void __user *)sp + first, UP_EVENT_STACK - first))
		return first;
	return UP_EVENT_STACK;
}

static void describe(struct up_event *event, struct up_process *process, struct up_site *site)
{
	struct pt_regs *regs = current_pt_regs();

	/* Not taken earlier, since a server drops its privileges after its first calls. */
	process->user = current_uid();
	event->pid = task_tgid_nr_ns(current, process->session->pid_ns);
	event->generation = READ_ONCE(process->generation);
	event->site = site->ip;
	event->nr = site->nr;
	event->fs_base = x86_fsbase_read_cpu();
	event->samples = site->samples;
	up_site_count(site, &event->counts);
	memcpy(&event->regs, regs, sizeof(event->regs));
	event->stack_size = copy_stack(event->stack, regs->sp);
}

/* Losing a question is harmless: the site asks again later. */
void up_event_ask(struct up_thread *thread, struct up_site *site, const struct up_cause *cause)
{
	struct up_process *process = thread->process;
	struct up_session *session = thread->session;
	struct up_queued_event *queued;

	if (READ_ONCE(session->event_count) >= UP_MAX_EVENTS || !introduce(process))
		return;
	if (!test_and_set_bit(0, &site->asking)) {
		atomic_inc(&process->questions);
		queued = event_create(process, cause->kind);
		if (!queued)
			return up_event_answered(process, site);
		queued->question.event.point = cause->point;
		queued->question.event.target = cause->target;
		queued->question.fragment = cause->fragment;
		queued->question.linked = cause->linked;
		queued->question.hits = cause->hits;
		describe(&queued->question.event, process, site);
		up_pace_charge(thread);
		event_post(session, queued);
	}
	if (session->config.flags & UP_CONFIG_HOLD)
		wait_event_interruptible(session->answer_wait, !test_bit(0, &site->asking) ||
					 READ_ONCE(session->closed));
}

void up_event_answered(struct up_process *process, struct up_site *site)
{
	site->samples = (struct up_samples){ 0 };
	if (test_and_clear_bit(0, &site->asking))
		atomic_dec(&process->questions);
	WRITE_ONCE(process->answers, process->answers + 1);
	wake_up_interruptible_all(&process->session->answer_wait);
}

/* Returns false if the supervisor has never heard of the process. */
bool up_event_gone(struct up_process *process)
{
	struct up_queued_event *gone = xchg(&process->last_event, NULL);

	if (gone)
		event_post(process->session, gone);
	return gone;
}

static struct up_queued_event *event_take(struct up_session *session)
{
	struct up_queued_event *queued;

	spin_lock(&session->lock);
	queued = list_first_entry_or_null(&session->events, struct up_queued_event, node);
	if (queued) {
		list_del(&queued->node);
		WRITE_ONCE(session->event_count, session->event_count - 1);
	}
	spin_unlock(&session->lock);
	return queued;
}

ssize_t up_event_read(struct up_session *session, char __user *buffer, size_t size, bool nonblock)
{
	size_t needed = session->is_extended ? sizeof(struct up_question) : sizeof(struct up_event);
	struct up_queued_event *queued;

	if (size < needed)
		return -EINVAL;
	for (;;) {
		if (READ_ONCE(session->closed))
			return -ESHUTDOWN;
		queued = event_take(session);
		if (queued)
			break;
		if (nonblock)
			return -EAGAIN;
		if (wait_event_interruptible(session->event_wait, READ_ONCE(session->event_count) ||
					     READ_ONCE(session->closed)))
			return -ERESTARTSYS;
	}
	if (copy_to_user(buffer, &queued->question, needed)) {
		event_post(session, queued);
		return -EFAULT;
	}
	kfree(queued);
	return needed;
}

void up_event_discard(struct up_session *session)
{
	struct up_queued_event *queued;

	while ((queued = event_take(session)))
		kfree(queued);
}
