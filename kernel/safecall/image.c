// SPDX-License-Identifier: GPL-2.0
/*
 * A library's memory. From its address in the window: the entry pages, a gap,
 * the room, and the data.
 *
 * The data never moves, so that pointers into it outlast an upgrade. The code
 * reaches it by a fixed distance, so each build's runtime page, code and
 * constants go at the end of the room. The room has no writable mapping.
 *
 * Every 1 KiB boundary of an entry page is a way in, so those pages hold only
 * our stubs, and the library's own code has none.
 */
#include <linux/kmemleak.h>
#include <linux/uaccess.h>

#include "../core/private.h"
#include "safecall.h"

#define ENTRY_SIZE	BIT(SAFE_ENTRY_SHIFT)
#define ENTRIES_SIZE	(UP_SAFE_MAX_ENTRIES * ENTRY_SIZE)
#define ROOM_OFFSET	(ENTRIES_SIZE + PAGE_SIZE)

static size_t memory_size(const struct up_safe_library *library)
{
	return library->room + PAGE_ALIGN(library->layout.size);
}

/* Where the memory runs. With JMPS every way in uses the window, so that pointers hold. */
static unsigned long base(const struct up_safe_library *library)
{
	return up_safe_native ? library->address + ROOM_OFFSET : (unsigned long)library->memory;
}

/* Of the runtime's page of @build, in the memory. */
static size_t offset_of(const struct up_safe_library *library, const struct up_safe_build *build)
{
	return library->room - build->data_start - PAGE_SIZE;
}

bool up_safe_image_spans(const struct up_safe_library *library, unsigned long address)
{
	return address - library->address < ROOM_OFFSET + memory_size(library);
}

/* A load that takes the last of the memory would have the next allocation kill someone. */
bool up_safe_memory_suffices(size_t size)
{
	return PFN_UP(size) + totalram_pages() / 16 <= max(si_mem_available(), 0L);
}

/* Allocates the memory for a library's first build, and fills in its data. */
int up_safe_image_create(struct up_safe_library *library, const struct up_safe_load *load)
{
	size_t given = max(load->file_size, load->data_start) - load->data_start;

	library->room = UP_SAFE_MAX_GROWTH + PAGE_SIZE + load->data_start;
	if (!up_safe_memory_suffices(memory_size(library)))
		return -ENOMEM;
	library->memory = up_private(vmalloc_range)(memory_size(library), PAGE_SIZE, VMALLOC_START,
						    VMALLOC_END, UP_SAFE_GFP | __GFP_ZERO,
						    PAGE_KERNEL, VM_FLUSH_RESET_PERMS, NUMA_NO_NODE,
						    __builtin_return_address(0));
	if (!library->memory)
		return -ENOMEM;
	kmemleak_no_scan(library->memory);
	if (copy_from_user(library->memory + library->room,
			   u64_to_user_ptr(load->image + load->data_start), given))
		return -EFAULT;
	return up_private(set_memory_ro)((unsigned long)library->memory, PFN_UP(library->room));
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

/* For a library that has just got its address. No later mapping of it needs memory. */
int up_safe_image_place(struct up_safe_library *library)
{
	if (!up_safe_native)
		return 0;
	library->entry_pages = vmalloc(ENTRIES_SIZE);
	if (!library->entry_pages)
		return -ENOMEM;
	return up_safe_window_reserve(library->address, ROOM_OFFSET + library->room) ?:
	       map(library, base(library), library->memory, library->room, memory_size(library),
		   UP_SAFE_DATA);
}

/* Readies @build, which fits the room, to run in @library. An upgrade leaves the data alone. */
int up_safe_image_relocate(struct up_safe_library *library, struct up_safe_build *build,
			   struct up_safe_install *install)
{
	struct up_safe_load *load = &install->load;
	const u32 __user *offsets = u64_to_user_ptr(load->relocations);
	u32 i, offset;
	u64 word;

	for (i = 0; i < load->relocation_count; i++) {
		u8 *place;

		if (get_user(offset, offsets + i))
			return -EFAULT;
		if (offset < PAGE_ALIGN(load->text_size) ||
		    offset + sizeof(word) > load->file_size ||
		    (offset < load->data_start && offset + sizeof(word) > load->data_start))
			return up_safe_refuse(load, "a relocation lies outside its data");
		if (offset < load->data_start)
			place = build->pages + PAGE_SIZE + offset;
		else if (install->mode != UP_SAFE_UPGRADE)
			place = library->memory + library->room + (offset - load->data_start);
		else
			continue;
		memcpy(&word, place, sizeof(word));
		word += base(library) + offset_of(library, build) + PAGE_SIZE;
		memcpy(place, &word, sizeof(word));
	}
	return 0;
}

static void write_stubs(struct up_safe_library *library)
{
	size_t after_call = up_safe_stub_return - up_safe_stub;
	unsigned int i;

	memset(library->entry_pages, UP_SAFE_FILLER, library->slots * ENTRY_SIZE);
	for (i = 0; i < library->slots; i++) {
		unsigned long entry = library->address + i * ENTRY_SIZE;
		s32 distance = library->functions[i] - (entry + after_call);
		u8 *stub = library->entry_pages + i * ENTRY_SIZE;

		memcpy(stub, up_safe_stub, up_safe_stub_end - up_safe_stub);
		memcpy(stub + after_call - sizeof(distance), &distance, sizeof(distance));
	}
}

/* The code lies between the offsets @start and @end of the memory. */
static int protect(struct up_safe_library *library, size_t start, size_t end)
{
	unsigned long memory = (unsigned long)library->memory;

	if (!up_safe_native)
		return up_private(set_memory_nx)(memory, PFN_UP(library->room)) ?:
		       up_private(set_memory_x)(memory + start, PFN_UP(end - start));
	up_safe_window_unmap(library->address, ROOM_OFFSET + library->room);
	write_stubs(library);
	return map(library, base(library), library->memory, start, end, UP_SAFE_CODE) ?:
	       map(library, base(library), library->memory, end, library->room, UP_SAFE_CONSTANT) ?:
	       map(library, library->address, library->entry_pages, 0, library->slots * ENTRY_SIZE,
		   UP_SAFE_ENTRY);
}

/*
 * Makes @build the library's code. No call is in the library, and none can enter.
 * This allocates nothing, and only changes page-table entries that exist.
 */
int up_safe_image_install(struct up_safe_library *library, const struct up_safe_build *build)
{
	size_t at, start = offset_of(library, build);
	int err;

	for (at = 0; at < PAGE_SIZE + build->data_start; at += PAGE_SIZE) {
		up_private(text_poke_copy)(library->memory + start + at, build->pages + at,
					   PAGE_SIZE);
		cond_resched();
	}
	library->runtime = base(library) + start;
	library->ring = build->ring;
	library->text_size = build->text_size;
	library->data_start = build->data_start;
	library->image_size = build->image_size;
	up_safe_entries_adopt(library, build);
	err = protect(library, start, start + PAGE_SIZE + PAGE_ALIGN(build->text_size));
	up_private(poke_sync)();
	return err;
}

void up_safe_image_free(struct up_safe_library *library)
{
	if (up_safe_native && library->entry_pages)
		up_safe_window_clear(library->address);
	vfree(library->entry_pages);
	vfree(library->memory);
}
