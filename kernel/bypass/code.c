// SPDX-License-Identifier: GPL-2.0
/*
 * Gives the supervisor a process's code, and drops the traces when it changes.
 *
 * Only code that cannot change unseen is given out: the vDSO, and pages of a
 * read-only file mapping that were never copied on write, while nobody has the
 * file open for writing. Changing such code takes a change to the page tables,
 * which the MMU notifier reports, or opening the file, which writer.c reports.
 * Both watches are in place before the page is checked and copied.
 */
#include <linux/highmem.h>
#include <linux/mount.h>
#include <linux/sched/mm.h>
#include <linux/slab.h>
#include <linux/smp.h>
#include <linux/uaccess.h>

#include "../core/compat.h"
#include "bypass.h"

/* The processes that have mappings, for up_code_file_written(). */
static LIST_HEAD(watched);
static DEFINE_SPINLOCK(watched_lock);

/* A run is bounded and cannot be preempted, so this need not sleep. */
static void wait_for_runs(struct mm_struct *mm)
{
	int cpu;

	/* After this barrier a CPU either shows its run, or sees that the trace is gone. */
	kick_all_cpus_sync();
	for_each_possible_cpu(cpu)
		while (READ_ONCE(per_cpu(up_running, cpu).mm) == mm)
			cpu_relax();
}

/* A watch holds its file, which must not keep a mount busy once the code is unmapped. */
static void release_files_soon(struct up_process *process)
{
	if (refcount_inc_not_zero(&process->refs) && !queue_work(up_workqueue, &process->stale_work))
		up_process_put(process);
}

/* Drops every trace if a mapping overlaps the range or has the watch. */
static void invalidate(struct up_process *process, unsigned long start, unsigned long end,
		       const struct up_writer_watch *watch)
{
	bool stale = false, quiet;
	unsigned int i, count;
	u64 generation;

	spin_lock(&process->lock);
	/* Mappings whose traces have all been dropped, and waited for, no longer matter. */
	count = process->mappings_generation < process->quiet_generation ?
		0 : process->mapping_count;
	for (i = 0; i < count; i++) {
		const struct up_mapping *mapping = &process->mappings[i];

		stale |= (start < mapping->end && end > mapping->start) ||
			 (watch && watch == mapping->watch);
	}
	if (stale) {
		if (process->trace_count)
			this_cpu_inc(process->session->totals->invalidations);
		process->generation++;
		up_site_drop_all(process);
		release_files_soon(process);
	}
	/* Another change may have dropped the traces, and still be waiting for their runs. */
	generation = process->generation;
	quiet = process->quiet_generation == generation;
	spin_unlock(&process->lock);
	if (quiet)
		return;

	wait_for_runs(process->mm);
	spin_lock(&process->lock);
	process->quiet_generation = max(process->quiet_generation, generation);
	spin_unlock(&process->lock);
}

static void unwatch(const struct up_mapping *mappings, unsigned int count)
{
	while (count--)
		up_writer_unwatch(mappings[count].watch);
}

/*
 * The list only grows within a generation. A later one starts it afresh, so
 * that a range which held code and now holds data stops costing traces.
 */
static void forget_stale_mappings(struct up_process *process)
{
	unsigned int stale = 0;
	bool quiet;

	lockdep_assert_held(&process->code_mutex);
	spin_lock(&process->lock);
	if (process->mappings_generation != process->generation) {
		process->mappings_generation = process->generation;
		swap(stale, process->mapping_count);
	}
	quiet = process->quiet_generation == process->generation;
	spin_unlock(&process->lock);
	/* A writer that no watch sees must not overtake a trace that is still running. */
	if (stale && !quiet)
		wait_for_runs(process->mm);
	unwatch(process->mappings, stale);
}

static void release_files(struct up_process *process)
{
	mutex_lock(&process->code_mutex);
	forget_stale_mappings(process);
	mutex_unlock(&process->code_mutex);
}

static void stale_work(struct work_struct *work)
{
	struct up_process *process = container_of(work, struct up_process, stale_work);

	release_files(process);
	up_process_put(process);
}

/* Nothing is invalidated at exit, as no thread is left to run it. */
static void mm_released(struct up_process *process)
{
	up_process_end(process);
	spin_lock(&process->lock);
	process->quiet_generation = ++process->generation;
	spin_unlock(&process->lock);
	/* Whoever waits for the process may then unmount its files. */
	release_files(process);
}

static bool range_will_change(struct mmu_interval_notifier *notifier,
			      const struct mmu_notifier_range *range, unsigned long sequence)
{
	struct up_process *process = container_of(notifier, struct up_process, notifier);

	mmu_interval_set_seq(notifier, sequence);
	if (range->event == MMU_NOTIFY_RELEASE)
		mm_released(process);
	else
		invalidate(process, range->start, range->end, NULL);
	return true;
}

/* With the other kind of notifier, the process would sleep for a grace period when it ends. */
static const struct mmu_interval_notifier_ops notifier_ops = { .invalidate = range_will_change };

void up_code_file_written(const struct up_writer_watch *watch)
{
	struct up_process *process;

	spin_lock(&watched_lock);
	list_for_each_entry(process, &watched, watched)
		invalidate(process, 0, 0, watch);
	spin_unlock(&watched_lock);
}

static int start_watching(struct up_process *process)
{
	struct up_mapping *mappings;
	int err;

	lockdep_assert_held(&process->code_mutex);
	if (process->mappings)
		return 0;
	mappings = kcalloc(UP_MAX_MAPPINGS, sizeof(*mappings), GFP_KERNEL);
	if (!mappings)
		return -ENOMEM;
	INIT_WORK(&process->stale_work, stale_work);
	err = mmu_interval_notifier_insert(&process->notifier, process->mm, 0, TASK_SIZE_MAX,
					   &notifier_ops);
	if (err) {
		kfree(mappings);
		return err;
	}
	process->mappings = mappings;
	spin_lock(&watched_lock);
	list_add(&process->watched, &watched);
	spin_unlock(&watched_lock);
	return 0;
}

void up_code_release(struct up_process *process)
{
	if (!process->mappings)
		return;
	mmu_interval_notifier_remove(&process->notifier);
	spin_lock(&watched_lock);
	list_del(&process->watched);
	spin_unlock(&watched_lock);
	unwatch(process->mappings, process->mapping_count);
	kfree(process->mappings);
}

static int watch_mapping(struct up_process *process, struct vm_area_struct *vma)
{
	struct up_mapping mapping = { .start = vma->vm_start, .end = vma->vm_end };
	struct file *file = vma->vm_file;
	unsigned int i;

	lockdep_assert_held(&process->code_mutex);
	for (i = 0; i < process->mapping_count; i++)
		if (process->mappings[i].start == mapping.start &&
		    process->mappings[i].end == mapping.end)
			return UP_PAGE_OK;
	if (process->mapping_count == UP_MAX_MAPPINGS)
		return UP_PAGE_TOO_MANY;

	/* On an overlay this is the file below, which every writer has to open. */
	mapping.watch = file ? up_writer_watch(file) : NULL;
	if (IS_ERR(mapping.watch))
		return PTR_ERR(mapping.watch) == -ENOMEM ? -ENOMEM : UP_PAGE_FILE_WRITABLE;
	spin_lock(&process->lock);
	process->mappings[process->mapping_count++] = mapping;
	spin_unlock(&process->lock);
	if (file && !up_writer_is_watching(mapping.watch)) {
		invalidate(process, 0, 0, mapping.watch);
		return UP_PAGE_FILE_WRITABLE;
	}
	return UP_PAGE_OK;
}

static bool is_vdso(struct vm_area_struct *vma)
{
	return !vma->vm_file && vma->vm_ops &&
	       vma->vm_start == (unsigned long)vma->vm_mm->context.vdso;
}

static bool has_writer(struct vm_area_struct *vma)
{
	struct file *file = vma->vm_file;

	return file && (inode_is_open_for_write(file_inode(file)) ||
			mapping_writably_mapped(file->f_mapping));
}

static enum up_page judge(struct vm_area_struct *vma)
{
	if (!vma || !(vma->vm_flags & VM_EXEC))
		return UP_PAGE_NOT_EXECUTABLE;
	if (vma->vm_flags & VM_WRITE)
		return UP_PAGE_WRITABLE;
	if (is_vdso(vma))
		return UP_PAGE_OK;
	/* A file that the kernel made, such as a memfd, has writers that are not counted. */
	if (!vma->vm_file || !S_ISREG(file_inode(vma->vm_file)->i_mode) || vma_is_dax(vma) ||
	    (vma->vm_file->f_path.mnt->mnt_flags & MNT_INTERNAL))
		return UP_PAGE_ANONYMOUS;
	return has_writer(vma) ? UP_PAGE_FILE_WRITABLE : UP_PAGE_OK;
}

/* EAGAIN if it has only just listed the mapping. */
static int get_code(struct up_process *process, unsigned long address, struct page **page)
{
	struct vm_area_struct *vma = vma_lookup(process->mm, address);
	unsigned int listed = process->mapping_count;
	int status = judge(vma);

	if (status == UP_PAGE_OK)
		status = watch_mapping(process, vma);
	if (status != UP_PAGE_OK)
		return status;
	if (process->mapping_count != listed)
		return -EAGAIN;
	/* Either this sees a writer, or that writer's open sees the watch. */
	smp_mb();
	if (has_writer(vma))
		return UP_PAGE_FILE_WRITABLE;
	if (up_get_page(process->mm, address, 0, page) != 1)
		return UP_PAGE_ABSENT;
	if (!PageAnon(*page))
		return UP_PAGE_OK;
	put_page(*page);
	return UP_PAGE_MODIFIED;
}

/* Returns an enum up_page, with @page held if that is UP_PAGE_OK, or an error. */
static int get_page_of(struct up_process *process, const struct up_read *read, struct page **page)
{
	bool code = read->flags & UP_READ_CODE;
	int status = code ? start_watching(process) : 0;

	if (status)
		return status;
	forget_stale_mappings(process);
	for (;;) {
		if (mmap_read_lock_killable(process->mm))
			return -EINTR;
		if (code)
			status = get_code(process, read->address, page);
		else if (up_get_page(process->mm, read->address, FOLL_NOFAULT, page) != 1)
			status = UP_PAGE_ABSENT;
		mmap_read_unlock(process->mm);
		if (status != -EAGAIN)
			break;
		/* Waits out a change that started before the mapping was listed. The list is finite. */
		mmu_interval_read_begin(&process->notifier);
	}
	return status;
}

int up_code_read(struct up_process *process, struct up_read *read)
{
	struct page *page;
	void *bytes;
	int status;

	if (read->reserved || (read->flags & ~UP_READ_CODE) || offset_in_page(read->address))
		return -EINVAL;
	if (!mmget_not_zero(process->mm))
		return -ESRCH;
	mutex_lock(&process->code_mutex);
	status = get_page_of(process, read, &page);
	mutex_unlock(&process->code_mutex);
	mmput(process->mm);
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
