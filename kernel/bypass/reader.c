// SPDX-License-Identifier: GPL-2.0
/*
 * Reads a process's page for the supervisor, without letting the process stall it.
 *
 * A process can hold its mmap lock, keep a change to its page tables in progress,
 * or run from a file system that does not answer, each for as long as it likes.
 * So the supervisor takes only a page that is to be had at once. A worker waits
 * for any other, and if that takes too long the page counts as absent.
 */
#include <linux/completion.h>
#include <linux/highmem.h>
#include <linux/sched/mm.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "bypass.h"

/* One user's processes may keep this many workers past their time. */
#define MAX_OVERDUE	16

/* Shared by the worker and the supervisor, either of which may be the last to leave. */
struct slow_read {
	refcount_t refs;
	struct work_struct work;
	struct completion done;
	struct up_process *process;	/* the worker holds a reference */
	struct list_head node;		/* among the overdue, once the supervisor has left */
	kuid_t user;
	struct up_read read;
	int status;
	struct page *page;		/* held, if the status is UP_PAGE_OK */
};

/* Not up_workqueue, whose work must go on however many of these are stuck. */
static struct workqueue_struct *readers;
static LIST_HEAD(overdue);
static DEFINE_SPINLOCK(overdue_lock);

static bool has_too_many_overdue(kuid_t user)
{
	const struct slow_read *slow;
	unsigned int count = 0;

	spin_lock(&overdue_lock);
	list_for_each_entry(slow, &overdue, node)
		count += uid_eq(slow->user, user);
	spin_unlock(&overdue_lock);
	return count >= MAX_OVERDUE;
}

static int get_page_of(struct up_process *process, const struct up_read *read, bool may_wait,
		       struct page **page)
{
	int status;

	if (!mmget_not_zero(process->mm))
		return -ESRCH;
	status = up_code_get_page(process, read, may_wait, page);
	/* The last user of an address space closes its files, which can wait too. */
	mmput_async(process->mm);
	return status;
}

static void slow_read_put(struct slow_read *slow)
{
	if (!refcount_dec_and_test(&slow->refs))
		return;
	spin_lock(&overdue_lock);
	list_del(&slow->node);
	spin_unlock(&overdue_lock);
	if (slow->status == UP_PAGE_OK)
		put_page(slow->page);
	kfree(slow);
}

static void slow_read_work(struct work_struct *work)
{
	struct slow_read *slow = container_of(work, struct slow_read, work);
	struct up_process *process = slow->process;

	slow->status = get_page_of(process, &slow->read, true, &slow->page);
	clear_bit_unlock(0, &process->reading);
	complete(&slow->done);
	slow_read_put(slow);
	up_process_put(process);
}

/* A process has one worker at most, so one that stays stalled costs a single wait. */
static int get_page_slowly(struct up_process *process, const struct up_read *read,
			   struct page **page)
{
	struct slow_read *slow;
	long left;
	int status;

	if (has_too_many_overdue(process->user) || test_and_set_bit_lock(0, &process->reading))
		return UP_PAGE_ABSENT;
	slow = kmalloc(sizeof(*slow), GFP_KERNEL);
	if (!slow) {
		clear_bit_unlock(0, &process->reading);
		return -ENOMEM;
	}
	*slow = (struct slow_read){
		.refs = REFCOUNT_INIT(2),
		.process = process,
		.node = LIST_HEAD_INIT(slow->node),
		.user = process->user,
		.read = *read,
	};
	refcount_inc(&process->refs);
	init_completion(&slow->done);
	INIT_WORK(&slow->work, slow_read_work);
	queue_work(readers, &slow->work);

	left = wait_for_completion_killable_timeout(&slow->done, msecs_to_jiffies(UP_READ_WAIT_MS));
	status = left > 0 ? slow->status : left ? -EINTR : UP_PAGE_ABSENT;
	if (status == UP_PAGE_OK) {
		*page = slow->page;
		get_page(*page);
	} else if (left <= 0) {
		spin_lock(&overdue_lock);
		list_add(&slow->node, &overdue);
		spin_unlock(&overdue_lock);
	}
	slow_read_put(slow);
	return status;
}

int up_reader_read(struct up_process *process, struct up_read *read)
{
	struct page *page;
	void *bytes;
	int status;

	if (read->reserved || offset_in_page(read->address) ||
	    (read->flags > UP_READ_CODE && read->flags != (UP_READ_CODE | UP_READ_GENERATED)))
		return -EINVAL;
	status = get_page_of(process, read, false, &page);
	if (status == -EWOULDBLOCK)
		status = get_page_slowly(process, read, &page);
	if (status < 0)
		return status;
	read->status = status;
	if (status != UP_PAGE_OK)
		return 0;

	bytes = kmap_local_page(page);
	if (copy_to_user(u64_to_user_ptr(read->buffer), bytes, PAGE_SIZE))
		status = -EFAULT;
	kunmap_local(bytes);
	put_page(page);
	return status;
}

int __init up_reader_init(void)
{
	readers = alloc_workqueue("underpass_read", WQ_UNBOUND | WQ_HIGHPRI, WQ_MAX_ACTIVE);
	return readers ? 0 : -ENOMEM;
}

void up_reader_exit(void)
{
	destroy_workqueue(readers);
}
