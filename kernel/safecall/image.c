// SPDX-License-Identifier: GPL-2.0
/*
 * A library's memory. From its address in the window: the entry pages, a gap,
 * the runtime's page, code, constants and data.
 *
 * Every 1 KiB boundary of an entry page is a way in, so those pages hold only
 * our stubs, and the library's own code has none.
 */
#include <linux/kmemleak.h>
#include <linux/uaccess.h>

#include "../core/call.h"
#include "safecall.h"

#define ENTRY_SIZE	BIT(SAFE_ENTRY_SHIFT)
#define RUNTIME_OFFSET	(UP_SAFE_MAX_ENTRIES * ENTRY_SIZE + PAGE_SIZE)

static_assert(NR_syscalls <= UP_SAFE_SYSCALLS);

static size_t memory_size(const struct up_safe_library *library)
{
	return PAGE_SIZE + PAGE_ALIGN(library->image_size);
}

static size_t code_size(const struct up_safe_library *library)
{
	return PAGE_SIZE + PAGE_ALIGN(library->text_size);
}

bool up_safe_image_spans(const struct up_safe_library *library, unsigned long address)
{
	return address - library->address < RUNTIME_OFFSET + memory_size(library);
}

static void write_runtime(u8 *page)
{
	unsigned long service = (unsigned long)up_safe_service;
	u8 *syscalls = page + (up_safe_runtime_syscalls - up_safe_runtime);
	unsigned int nr;

	memcpy(page, up_safe_runtime, up_safe_runtime_end - up_safe_runtime);
	memcpy(page + (up_safe_runtime_service - up_safe_runtime), &service, sizeof(service));
	for (nr = 0; nr < NR_syscalls; nr++)
		syscalls[nr] = up_call_is_always_inner(nr);
}

/* The sizes in @load have been checked. */
int up_safe_image_copy(struct up_safe_library *library, struct up_safe_load *load)
{
	u8 *image;

	library->text_size = load->text_size;
	library->data_start = load->data_start;
	library->image_size = load->image_size;
	/* A load that takes the last of the memory would have the next allocation kill someone. */
	if (PFN_UP(memory_size(library)) + totalram_pages() / 16 > max(si_mem_available(), 0L))
		return -ENOMEM;
	library->memory = up_private(vmalloc_range)(memory_size(library), PAGE_SIZE, VMALLOC_START,
						    VMALLOC_END,
						    GFP_KERNEL | __GFP_ZERO | __GFP_NOWARN |
						    __GFP_RETRY_MAYFAIL,
						    PAGE_KERNEL, VM_FLUSH_RESET_PERMS, NUMA_NO_NODE,
						    __builtin_return_address(0));
	if (!library->memory)
		return -ENOMEM;
	kmemleak_no_scan(library->memory);

	image = library->memory + PAGE_SIZE;
	if (copy_from_user(image, u64_to_user_ptr(load->image), load->file_size))
		return -EFAULT;
	memset(library->memory, UP_SAFE_FILLER, PAGE_SIZE);
	write_runtime(library->memory);
	memset(image + load->text_size, UP_SAFE_FILLER,
	       PAGE_ALIGN(load->text_size) - load->text_size);
	return 0;
}

static int relocate(struct up_safe_library *library, struct up_safe_load *load)
{
	const u32 __user *offsets = u64_to_user_ptr(load->relocations);
	u32 i, offset;
	u64 word;

	for (i = 0; i < load->relocation_count; i++) {
		u8 *place = library->memory + PAGE_SIZE;

		if (get_user(offset, offsets + i))
			return -EFAULT;
		if (offset < PAGE_ALIGN(load->text_size) || offset + sizeof(word) > load->file_size)
			return up_safe_refuse(load, "a relocation lies outside its data");
		memcpy(&word, place + offset, sizeof(word));
		word += library->runtime + PAGE_SIZE;
		memcpy(place + offset, &word, sizeof(word));
	}
	return 0;
}

static int map(const struct up_safe_library *library, unsigned long address, const u8 *memory,
	       size_t from, size_t to, enum up_safe_rights rights)
{
	int err = 0;

	for (; from < to && !err; from += PAGE_SIZE)
		err = up_safe_window_map(address + from, vmalloc_to_page(memory + from), rights,
					 library->ring);
	return err;
}

static int map_natively(struct up_safe_library *library)
{
	size_t size = library->slots * ENTRY_SIZE, data = PAGE_SIZE + library->data_start;
	size_t after_call = up_safe_stub_return - up_safe_stub;
	unsigned long runtime = library->runtime;
	const u8 *memory = library->memory;
	unsigned int i;

	library->entry_pages = vmalloc(size);
	if (!library->entry_pages)
		return -ENOMEM;
	memset(library->entry_pages, UP_SAFE_FILLER, size);
	for (i = 0; i < library->slots; i++) {
		unsigned long entry = library->address + i * ENTRY_SIZE;
		s32 distance = library->functions[i] - (entry + after_call);
		u8 *stub = library->entry_pages + i * ENTRY_SIZE;

		memcpy(stub, up_safe_stub, up_safe_stub_end - up_safe_stub);
		memcpy(stub + after_call - sizeof(distance), &distance, sizeof(distance));
	}
	return map(library, runtime, memory, 0, code_size(library), UP_SAFE_CODE) ?:
	       map(library, runtime, memory, code_size(library), data, UP_SAFE_CONSTANT) ?:
	       map(library, runtime, memory, data, memory_size(library), UP_SAFE_DATA) ?:
	       map(library, library->address, library->entry_pages, 0, size, UP_SAFE_ENTRY);
}

/* Readies the image to run. With JMPS every way in uses the window, so that pointers hold. */
int up_safe_image_place(struct up_safe_library *library, struct up_safe_load *load)
{
	unsigned long memory = (unsigned long)library->memory;
	unsigned int i;
	int err;

	library->runtime = up_safe_native ? library->address + RUNTIME_OFFSET : memory;
	library->slots = ALIGN(library->entry_count, PAGE_SIZE / ENTRY_SIZE);
	for (i = 0; i < UP_SAFE_MAX_ENTRIES; i++)
		library->functions[i] = i < library->entry_count ?
			library->runtime + PAGE_SIZE + library->entries[i].function :
			up_safe_label(library, up_safe_runtime_unused);

	err = relocate(library, load) ?:
	      up_private(set_memory_ro)(memory, 1 + library->data_start / PAGE_SIZE);
	if (err)
		return err;
	if (up_safe_native)
		return map_natively(library);
	return up_private(set_memory_x)(memory, code_size(library) / PAGE_SIZE);
}

void up_safe_image_free(struct up_safe_library *library)
{
	if (up_safe_native && library->entry_pages)
		up_safe_window_clear(library->address);
	vfree(library->entry_pages);
	vfree(library->memory);
}
