// SPDX-License-Identifier: GPL-2.0
/* User memory that a program reaches directly: pinned, and charged to RLIMIT_MEMLOCK. */
#include <linux/mm.h>
#include <linux/sched/mm.h>
#include <linux/slab.h>
#include <linux/vmalloc.h>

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

static int pin(struct mapping *mapping, unsigned long start)
{
	unsigned int flags = FOLL_LONGTERM | (mapping->write ? FOLL_WRITE : 0);
	int pinned = pin_user_pages_fast(start, mapping->count, flags, mapping->pages);

	if (pinned == mapping->count)
		return 0;
	if (pinned > 0)
		unpin_user_pages(mapping->pages, pinned);
	return pinned == -ENOMEM ? -ENOMEM : -EFAULT;
}

struct up_anycall_mapping *up_mapping_create(struct up_run *run, u64 address, u64 size, bool write)
{
	struct mapping *mapping;
	u32 count;
	int err;

	if (!size || size > UP_ANYCALL_MAX_MAPPING)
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
