// SPDX-License-Identifier: GPL-2.0
/*
 * Generated code: pages that can change with no notice, such as a JIT's.
 *
 * A trace compares such code's bytes itself, straight before it runs them. It cannot
 * see whether the page is still executable, so the module watches that: any change to
 * the page's mapping drops the traces that name the page, and no others.
 *
 * process->generated holds the pages that were executable when they were read, and
 * whose mapping has not changed since.
 */
#include <linux/mm.h>

#include "../core/compat.h"
#include "bypass.h"

/* A busy process may change some other mapping at each attempt. */
#define MAX_ATTEMPTS	8

atomic_t up_generated_traces;

static bool is_watched(struct up_process *process, unsigned long address)
{
	return xa_load(&process->generated, address >> PAGE_SHIFT);
}

/* Takes no fault, which the program could notice. A page that has run is mapped. */
static int get_mapped(struct up_process *process, unsigned long address, struct page **page)
{
	struct vm_area_struct *vma = vma_lookup(process->mm, address);

	if (!vma || !(vma->vm_flags & VM_EXEC))
		return UP_PAGE_NOT_EXECUTABLE;
	return up_get_page(process->mm, address, FOLL_NOFAULT, page) == 1 ? UP_PAGE_OK :
									    UP_PAGE_ABSENT;
}

/* EAGAIN if the page tables have changed since @sequence. */
static int watch(struct up_process *process, unsigned long address, unsigned long sequence)
{
	int status;

	spin_lock(&process->lock);
	if (mmu_interval_read_retry(&process->notifier, sequence))
		status = -EAGAIN;
	else if (process->generated_count == UP_MAX_GENERATED_PAGES)
		status = UP_PAGE_TOO_MANY;
	else
		status = xa_insert(&process->generated, address >> PAGE_SHIFT, xa_mk_value(0),
				   GFP_NOWAIT | __GFP_NOWARN) ? UP_PAGE_ABSENT : UP_PAGE_OK;
	process->generated_count += status == UP_PAGE_OK;
	spin_unlock(&process->lock);
	return status;
}

static int get_and_watch(struct up_process *process, unsigned long address, struct page **page)
{
	unsigned long sequence = mmu_interval_read_begin(&process->notifier);
	int status;

	mmap_read_lock(process->mm);
	status = get_mapped(process, address, page);
	mmap_read_unlock(process->mm);
	if (status != UP_PAGE_OK || is_watched(process, address))
		return status;
	status = watch(process, address, sequence);
	if (status != UP_PAGE_OK)
		put_page(*page);
	return status;
}

/* As up_code_get_page(). The process's notifier is in place. */
int up_generated_get_page(struct up_process *process, unsigned long address, bool may_wait,
			  struct page **page)
{
	int status = -EAGAIN, attempt;

	lockdep_assert_held(&process->code_mutex);
	if (may_wait) {
		for (attempt = 0; attempt < MAX_ATTEMPTS && status == -EAGAIN; attempt++)
			status = get_and_watch(process, address, page);
		return status == -EAGAIN ? UP_PAGE_ABSENT : status;
	}
	if (!is_watched(process, address) || !mmap_read_trylock(process->mm))
		return -EWOULDBLOCK;
	status = get_mapped(process, address, page);
	mmap_read_unlock(process->mm);
	return status;
}

/* Whether each page that the trace names is watched. */
bool up_generated_is_current(struct up_process *process, const struct up_trace *trace)
{
	u32 i;

	lockdep_assert_held(&process->lock);
	for (i = 0; i < trace->page_count; i++)
		if (!is_watched(process, trace->pages[i]))
			return false;
	return true;
}

/* The mapping of this range is about to change. Returns whether that has dropped a trace. */
bool up_generated_forget(struct up_process *process, unsigned long start, unsigned long end)
{
	unsigned int count = process->generated_count;
	unsigned long number;
	void *entry;

	lockdep_assert_held(&process->lock);
	if (!count || start >= end)
		return false;
	xa_for_each_range(&process->generated, number, entry, start >> PAGE_SHIFT,
			  (end - 1) >> PAGE_SHIFT) {
		xa_erase(&process->generated, number);
		process->generated_count--;
	}
	if (process->generated_count == count)
		return false;
	/* A trace that has been withdrawn or replaced can still be running, and is waited for too. */
	process->drops++;
	return up_site_drop_unless(process, up_generated_is_current);
}
