// SPDX-License-Identifier: GPL-2.0
/*
 * Gives the supervisor a process's code, and drops the traces when it changes.
 *
 * Only code that cannot change unseen is given out: the vDSO, and pages of a
 * read-only file mapping that were never copied on write, while nobody has the
 * file open for writing. Changing such code takes a change to the page tables,
 * which the MMU notifier reports, or opening the file, which writer.c reports.
 * Both watches are in place before the page is checked and copied. Any other code
 * is for generated.c.
 */
#include <linux/mount.h>
#include <linux/pagemap.h>
#include <linux/sched/mm.h>
#include <linux/slab.h>
#include <linux/smp.h>

#include "../core/compat.h"
#include "bypass.h"
#include "tracepoints.h"

/* The processes that have mappings, for up_code_file_written(). */
static LIST_HEAD(watched);
static DEFINE_SPINLOCK(watched_lock);

/* A task that a CPU has been seen to run is freed only after a grace period. */
static bool is_running(int cpu, const struct mm_struct *mm)
{
	const struct task_struct *task;
	bool running;

	rcu_read_lock();
	task = READ_ONCE(per_cpu(up_running, cpu).task);
	running = task && READ_ONCE(task->mm) == mm;
	rcu_read_unlock();
	return running;
}

/* A run is bounded and cannot be preempted, so this need not sleep. */
static void wait_for_runs(struct mm_struct *mm)
{
	int cpu;

	/* After this barrier a CPU either shows its run, or sees that the trace is gone. */
	kick_all_cpus_sync();
	for_each_possible_cpu(cpu)
		while (is_running(cpu, mm))
			cpu_relax();
}

/* A watch holds its file, which must not keep a mount busy once the code is unmapped. */
static void release_files_soon(struct up_process *process)
{
	if (refcount_inc_not_zero(&process->refs) && !queue_work(up_workqueue, &process->stale_work))
		up_process_put(process);
}

/* A new sequence number says that all earlier changes have ended. */
static void note_change(struct up_changes *changes, unsigned long sequence, unsigned long start,
			unsigned long end)
{
	if (sequence == changes->sequence || !changes->sequence) {
		start = min(start, changes->start);
		end = max(end, changes->end);
	}
	*changes = (struct up_changes){ sequence, start, end };
}

/*
 * Drops every trace if a mapping has the watch, or else overlaps the change to the range.
 * Of generated code, it drops only the traces in that range.
 */
static void invalidate(struct up_process *process, const struct up_writer_watch *watch,
		       unsigned long sequence, unsigned long start, unsigned long end)
{
	bool stale = false, dropped, quiet;
	unsigned int i, count;
	u64 generation, drops;

	spin_lock(&process->lock);
	if (!watch)
		note_change(&process->changes, sequence, start, end);
	/* Mappings whose traces have all been dropped, and waited for, no longer matter. */
	count = process->mappings_generation < process->quiet_generation ?
		0 : process->mapping_count;
	for (i = 0; i < count; i++) {
		const struct up_mapping *mapping = &process->mappings[i];

		stale |= (start < mapping->end && end > mapping->start) ||
			 (watch && watch == mapping->watch);
	}
	dropped = up_generated_forget(process, start, end);
	if (stale) {
		dropped |= process->trace_count;
		process->generation++;
		up_site_drop_all(process);
		release_files_soon(process);
	}
	if (dropped) {
		this_cpu_inc(process->session->totals->invalidations);
		trace_underpass_invalidate(process, start, end);
	}
	/* Another change may have dropped the traces, and still be waiting for their runs. */
	generation = process->generation;
	drops = process->drops;
	quiet = process->quiet_generation == generation && process->quiet_drops == drops;
	spin_unlock(&process->lock);
	if (quiet)
		return;

	wait_for_runs(process->mm);
	spin_lock(&process->lock);
	process->quiet_generation = max(process->quiet_generation, generation);
	process->quiet_drops = max(process->quiet_drops, drops);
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

/* A reader may hold the mutex for ever, and other work must go on. It queues this again. */
static void stale_work(struct work_struct *work)
{
	struct up_process *process = container_of(work, struct up_process, stale_work);

	if (mutex_trylock(&process->code_mutex)) {
		forget_stale_mappings(process);
		mutex_unlock(&process->code_mutex);
	}
	up_process_put(process);
}

/* For a process that has no thread left to run a trace, so that nothing has to be invalidated. */
static void stop_watching(struct up_process *process)
{
	up_process_end(process);
	spin_lock(&process->lock);
	process->quiet_generation = ++process->generation;
	spin_unlock(&process->lock);
	/* Whoever waits for the process may then unmount its files. No reader is left by now. */
	mutex_lock(&process->code_mutex);
	forget_stale_mappings(process);
	mutex_unlock(&process->code_mutex);
}

static bool range_will_change(struct mmu_interval_notifier *notifier,
			      const struct mmu_notifier_range *range, unsigned long sequence)
{
	struct up_process *process = container_of(notifier, struct up_process, notifier);

	mmu_interval_set_seq(notifier, sequence);
	if (range->event == MMU_NOTIFY_RELEASE)
		stop_watching(process);
	else
		invalidate(process, NULL, sequence, range->start, range->end);
	return true;
}

/* With the other kind of notifier, the process would sleep for a grace period when it ends. */
static const struct mmu_interval_notifier_ops notifier_ops = { .invalidate = range_will_change };

void up_code_file_written(const struct up_writer_watch *watch)
{
	struct up_process *process;

	spin_lock(&watched_lock);
	list_for_each_entry(process, &watched, watched)
		invalidate(process, watch, 0, 0, 0);
	spin_unlock(&watched_lock);
}

static int insert_notifier(struct up_process *process)
{
	struct mm_struct *mm = process->mm;
	int err;

	mmap_write_lock(mm);
	/* A first notifier would wait for them itself, under a mutex that all address spaces share. */
	up_wait_for_faults(mm);
	/* An address space's first notifier waits for all changes. A later one may have missed any. */
	if (mm_has_notifiers(mm))
		process->changes.end = ULONG_MAX;
	else
		process->changes.start = ULONG_MAX;
	err = mmu_interval_notifier_insert_locked(&process->notifier, mm, 0, TASK_SIZE_MAX,
						  &notifier_ops);
	if (err)
		process->changes = (struct up_changes){ 0 };
	mmap_write_unlock(mm);
	return err;
}

static int start_watching(struct up_process *process, bool may_wait)
{
	struct up_mapping *mappings;
	int err;

	lockdep_assert_held(&process->code_mutex);
	if (process->mappings)
		return 0;
	/* A first notifier takes the lock of every mapping, and of every file that is mapped. */
	if (!may_wait)
		return -EWOULDBLOCK;
	mappings = UP_CHARGED(process, kcalloc(UP_MAX_MAPPINGS, sizeof(*mappings), UP_GFP_PROCESS));
	if (!mappings)
		return -ENOMEM;
	INIT_WORK(&process->stale_work, stale_work);
	err = insert_notifier(process);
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

/* Waits until no change to the page tables is in progress, which the process can put off for ever. */
void up_code_release(struct up_process *process)
{
	if (!process->mappings)
		return;
	stop_watching(process);
	spin_lock(&watched_lock);
	list_del(&process->watched);
	spin_unlock(&watched_lock);
	mmu_interval_notifier_remove(&process->notifier);
	kfree(process->mappings);
}

/* Refuses a mapping that may be changing already, unless the caller will wait for that to end. */
static bool list_mapping(struct up_process *process, const struct up_mapping *mapping,
			 bool may_wait)
{
	const struct up_changes *changes = &process->changes;
	bool listed;

	spin_lock(&process->lock);
	listed = may_wait || changes->start >= mapping->end || changes->end <= mapping->start;
	if (listed)
		process->mappings[process->mapping_count++] = *mapping;
	spin_unlock(&process->lock);
	return listed;
}

static int watch_mapping(struct up_process *process, struct vm_area_struct *vma, bool may_wait)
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
	if (!list_mapping(process, &mapping, may_wait)) {
		up_writer_unwatch(mapping.watch);
		return -EWOULDBLOCK;
	}
	if (file && !up_writer_is_watching(mapping.watch)) {
		invalidate(process, mapping.watch, 0, 0, 0);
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

/* A network or FUSE file system, which may never answer, checks its names again. */
static bool is_remote(const struct file *file)
{
	const struct dentry_operations *operations = up_dentry_operations(file_inode(file)->i_sb);

	return operations && operations->d_revalidate;
}

/* Whether a fault at @address would read nothing, and ask no server. */
static bool is_cached(struct vm_area_struct *vma, unsigned long address)
{
	struct file *file = vma->vm_file;
	struct page *page;
	bool cached;

	if (!file)
		return true;
	page = is_remote(file) ? NULL : find_get_page(file->f_mapping, linear_page_index(vma, address));
	if (!page)
		return false;
	cached = PageUptodate(page);
	put_page(page);
	return cached;
}

/* The page has to be mapped, or the notifier would not report a copy on write. */
static int map_code(struct vm_area_struct *vma, unsigned long address, bool may_wait,
		    struct page **page)
{
	bool may_fault = may_wait || is_cached(vma, address);

	if (up_get_page(vma->vm_mm, address, may_fault ? 0 : FOLL_NOFAULT, page) != 1)
		return may_fault ? UP_PAGE_ABSENT : -EWOULDBLOCK;
	if (!PageAnon(*page))
		return UP_PAGE_OK;
	put_page(*page);
	return UP_PAGE_MODIFIED;
}

/* With @may_wait, EINPROGRESS if it has only just listed the mapping. */
static int get_code(struct up_process *process, unsigned long address, bool may_wait,
		    struct page **page)
{
	struct vm_area_struct *vma = vma_lookup(process->mm, address);
	unsigned int listed = process->mapping_count;
	int status = judge(vma);

	if (status == UP_PAGE_OK)
		status = watch_mapping(process, vma, may_wait);
	if (status != UP_PAGE_OK)
		return status;
	if (may_wait && process->mapping_count != listed)
		return -EINPROGRESS;
	/* Either this sees a writer, or that writer's open sees the watch. */
	smp_mb();
	if (has_writer(vma))
		return UP_PAGE_FILE_WRITABLE;
	return map_code(vma, address, may_wait, page);
}

static int get_page_locked(struct up_process *process, const struct up_read *read, bool may_wait,
			   struct page **page)
{
	bool code = read->flags & UP_READ_CODE;
	int status = code ? start_watching(process, may_wait) : 0;

	if (status)
		return status;
	forget_stale_mappings(process);
	if (code && (read->flags & UP_READ_GENERATED))
		return up_generated_get_page(process, read->address, may_wait, page);
	for (;;) {
		if (may_wait)
			mmap_read_lock(process->mm);
		else if (!mmap_read_trylock(process->mm))
			return -EWOULDBLOCK;
		if (code)
			status = get_code(process, read->address, may_wait, page);
		else if (up_get_page(process->mm, read->address, FOLL_NOFAULT, page) != 1)
			status = UP_PAGE_ABSENT;
		else
			status = UP_PAGE_OK;
		mmap_read_unlock(process->mm);
		if (status != -EINPROGRESS)
			return status;
		/* Waits out a change that started before the mapping was listed. The list is finite. */
		mmu_interval_read_begin(&process->notifier);
	}
}

/*
 * Returns an enum up_page, with @page held if that is UP_PAGE_OK, or an error. The
 * caller is a user of the address space. With @may_wait the process can make this
 * take for ever; without, it fails with EWOULDBLOCK instead.
 */
int up_code_get_page(struct up_process *process, const struct up_read *read, bool may_wait,
		     struct page **page)
{
	int status;

	if (may_wait)
		mutex_lock(&process->code_mutex);
	else if (!mutex_trylock(&process->code_mutex))
		return -EWOULDBLOCK;
	status = get_page_locked(process, read, may_wait, page);
	mutex_unlock(&process->code_mutex);

	spin_lock(&process->lock);
	if (process->mapping_count && process->mappings_generation != process->generation)
		release_files_soon(process);
	spin_unlock(&process->lock);
	return status;
}
