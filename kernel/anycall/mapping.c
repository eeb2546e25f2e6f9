// SPDX-License-Identifier: GPL-2.0
/* User memory that a program reaches directly: pinned, and charged to RLIMIT_MEMLOCK. */
#include <linux/mm.h>
#include <linux/sched/mm.h>
#include <linux/shmem_fs.h>
#include <linux/slab.h>
#include <linux/vmalloc.h>

#include "../core/compat.h"
#include "run.h"

struct mapping {
	struct up_anycall_mapping handle;
	struct list_head link;		/* in its run */
	struct mm_struct *mm;		/* an exiting thread has let go of its own */
	void *base;
	u32 offset, size, count;
	bool write;
	struct page *pages[];
};

/*
 * Does on 6.1 what later kernels do themselves. A private page is copied before it
 * is pinned, or the pin would stay on the old one when the process first writes.
 * And a disk's page is not pinned for writing, which its file system cannot track.
 *
 * Returns the flags for the pages from @start on, and shortens @count to one area.
 */
static int flags_for_area(unsigned long start, u32 *count, bool write)
{
	struct vm_area_struct *vma;
	int flags = write ? FOLL_WRITE : 0;

	mmap_read_lock(current->mm);
	vma = vma_lookup(current->mm, start);
	if (vma) {
		*count = min_t(unsigned long, *count, (vma->vm_end - start) >> PAGE_SHIFT);
		if (!write &&
		    (vma->vm_flags & (VM_SHARED | VM_MAYWRITE | VM_READ)) == (VM_MAYWRITE | VM_READ))
			flags = FOLL_WRITE | FOLL_FORCE;
		else if (write && (vma->vm_flags & VM_SHARED) && vma->vm_file &&
			 !shmem_mapping(vma->vm_file->f_mapping) && !is_vm_hugetlb_page(vma))
			flags = -EFAULT;
	}
	mmap_read_unlock(current->mm);
	return flags;
}

static int pin(struct mapping *mapping, unsigned long start)
{
	int flags = mapping->write ? FOLL_WRITE : 0, pinned;
	u32 done = 0, count;

	while (done < mapping->count) {
		unsigned long address = start + done * PAGE_SIZE;

		count = mapping->count - done;
		if (UP_PINS_NEED_CARE)
			flags = flags_for_area(address, &count, mapping->write);
		pinned = flags < 0 ? flags : pin_user_pages_fast(address, count, flags | FOLL_LONGTERM,
								 mapping->pages + done);
		done += max(pinned, 0);
		if (pinned != count) {
			unpin_user_pages(mapping->pages, done);
			return pinned == -ENOMEM ? -ENOMEM : -EFAULT;
		}
	}
	return 0;
}

/* The verifier aligns an atomic only to the mapping's start, and a split lock would be an oops. */
static bool may_split_lock(const struct up_run *run, u64 address, bool write)
{
	const struct up_binding *binding = READ_ONCE(run->file->private_data);

	return write && binding->program->has_atomics && !IS_ALIGNED(address, sizeof(u64));
}

struct up_anycall_mapping *up_mapping_create(struct up_run *run, u64 address, u64 size, bool write)
{
	struct mapping *mapping;
	u32 count;
	int err;

	if (!size || size > UP_ANYCALL_MAX_MAPPING || may_split_lock(run, address, write))
		return ERR_PTR(-EINVAL);
	if (!access_ok(u64_to_user_ptr(address), size))
		return ERR_PTR(-EFAULT);
	count = PFN_UP(offset_in_page(address) + size);
	mapping = kvzalloc(struct_size(mapping, pages, count), GFP_KERNEL_ACCOUNT);
	if (!mapping)
		return ERR_PTR(-ENOMEM);
	mapping->mm = current->mm;
	mapping->offset = offset_in_page(address);
	mapping->size = size;
	mapping->count = count;
	mapping->write = write;

	err = account_locked_vm(mapping->mm, count, true);
	if (err)
		goto free;
	err = pin(mapping, address & PAGE_MASK);
	if (err)
		goto uncharge;
	mapping->base = count == 1 ? page_address(mapping->pages[0]) :
			vmap(mapping->pages, count, VM_MAP, write ? PAGE_KERNEL : PAGE_KERNEL_RO);
	if (!mapping->base) {
		err = -ENOMEM;
		goto unpin;
	}
	mmgrab(mapping->mm);
	list_add(&mapping->link, &run->mappings);
	return &mapping->handle;

unpin:
	unpin_user_pages(mapping->pages, count);
uncharge:
	account_locked_vm(mapping->mm, count, false);
free:
	kvfree(mapping);
	return ERR_PTR(err);
}

/* The verifier holds the program to @size, and to reading unless @write. */
void *up_mapping_bytes(struct up_anycall_mapping *handle, u64 size, bool write)
{
	struct mapping *mapping = container_of(handle, struct mapping, handle);

	if (size > mapping->size || (write && !mapping->write))
		return NULL;
	return mapping->base + mapping->offset;
}

/* How many bytes from the kernel's @address on are in one of the run's mappings. */
u64 up_mapping_room(struct up_run *run, u64 address)
{
	struct mapping *mapping;

	list_for_each_entry(mapping, &run->mappings, link) {
		u64 offset = address - (u64)(mapping->base + mapping->offset);

		if (offset < mapping->size)
			return mapping->size - offset;
	}
	return 0;
}

void up_mapping_destroy(struct up_anycall_mapping *handle)
{
	struct mapping *mapping = container_of(handle, struct mapping, handle);

	list_del(&mapping->link);
	if (mapping->count > 1)
		vunmap(mapping->base);
	unpin_user_pages_dirty_lock(mapping->pages, mapping->count, mapping->write);
	account_locked_vm(mapping->mm, mapping->count, false);
	mmdrop(mapping->mm);
	kvfree(mapping);
}

void up_mapping_destroy_all(struct up_run *run)
{
	struct mapping *mapping, *next;

	list_for_each_entry_safe(mapping, next, &run->mappings, link)
		up_mapping_destroy(&mapping->handle);
}
