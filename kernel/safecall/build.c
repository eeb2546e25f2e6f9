// SPDX-License-Identifier: GPL-2.0
/* Copies a build of a library from the administrator, and checks it. */
#include <linux/mm.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "../core/call.h"
#include "safecall.h"

static_assert(NR_syscalls <= UP_SAFE_SYSCALLS);

int up_safe_refuse(struct up_safe_load *load, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(load->reason, sizeof(load->reason), format, arguments);
	va_end(arguments);
	return -EINVAL;
}

static const char *objection(const struct up_safe_install *install)
{
	const struct up_safe_load *load = &install->load;

	if (load->reserved || !up_grants_valid(&load->grants) || install->mode > UP_SAFE_UPGRADE ||
	    (install->mode == UP_SAFE_UPGRADE && !up_grants_empty(&load->grants)))
		return "the request is malformed";
	if (!up_name_valid(load->name))
		return "its name is not 1 to 63 letters, digits, dots, hyphens and underscores";
	if (load->ring > UP_SAFE_MAX_RING)
		return "its ring is not 0, 1 or 2";
	if (!load->entry_count || load->entry_count > UP_SAFE_MAX_ENTRIES)
		return "it does not have from 1 to 256 entries";
	if (!load->text_size || load->text_size > UP_SAFE_MAX_TEXT)
		return "it has no code, or more than 1 MiB";
	if (load->image_size > UP_SAFE_MAX_IMAGE)
		return "it is larger than 256 MiB";
	if (load->relocation_count > UP_SAFE_MAX_RELOCATIONS)
		return "it has more than 65536 relocations";
	if (install->variable_count > UP_SAFE_MAX_VARIABLES)
		return "its layout has more than 4096 variables";
	if (!PAGE_ALIGNED(load->data_start) || load->data_start < load->text_size ||
	    load->data_start > load->image_size || load->file_size < load->text_size ||
	    load->file_size > load->image_size)
		return "its code, constants and data are out of order";
	return NULL;
}

/* The first of @count entries that has @name. */
const struct up_safe_entry *up_safe_entry_named(const struct up_safe_entry *entries, u32 count,
						const char *name)
{
	u32 i;

	for (i = 0; i < count; i++)
		if (!strncmp(entries[i].name, name, UP_SAFE_NAME_SIZE))
			return &entries[i];
	return NULL;
}

static int copy_entries(struct up_safe_build *build, struct up_safe_load *load)
{
	struct up_safe_entry *entries;
	u32 i;

	entries = vmemdup_user(u64_to_user_ptr(load->entries),
			       load->entry_count * sizeof(*entries));
	if (IS_ERR(entries))
		return PTR_ERR(entries);
	build->entries = entries;
	build->entry_count = load->entry_count;
	for (i = 0; i < load->entry_count; i++) {
		if (!up_name_valid(entries[i].name))
			return up_safe_refuse(load, "an entry has a malformed name");
		if (up_safe_entry_named(entries, i, entries[i].name))
			return up_safe_refuse(load, "two entries have the same name");
	}
	return 0;
}

static int copy_layout(struct up_safe_layout *layout, struct up_safe_install *install)
{
	struct up_safe_variable *variables;
	u64 end = 0;
	u32 i;

	layout->size = install->load.image_size - install->load.data_start;
	if (!install->variable_count)
		return 0;
	variables = vmemdup_user(u64_to_user_ptr(install->variables),
				 install->variable_count * sizeof(*variables));
	if (IS_ERR(variables))
		return PTR_ERR(variables);
	layout->variables = variables;
	layout->count = install->variable_count;
	for (i = 0; i < layout->count; i++) {
		const struct up_safe_variable *variable = &variables[i];
		bool in_order = variable->offset >= end;

		end = (u64)variable->offset + variable->size;
		if (!in_order || end > layout->size || variable->reserved ||
		    !up_name_valid(variable->name))
			return up_safe_refuse(&install->load, "its layout is malformed");
	}
	return 0;
}

static void write_runtime(u8 *page)
{
	unsigned long service = (unsigned long)up_safe_service;
	u8 *syscalls = page + (up_safe_runtime_syscalls - up_safe_runtime);
	unsigned int nr;

	memset(page, UP_SAFE_FILLER, PAGE_SIZE);
	memcpy(page, up_safe_runtime, up_safe_runtime_end - up_safe_runtime);
	memcpy(page + (up_safe_runtime_service - up_safe_runtime), &service, sizeof(service));
	for (nr = 0; nr < NR_syscalls; nr++)
		syscalls[nr] = up_call_is_always_inner(nr);
}

static int copy_code(struct up_safe_build *build, const struct up_safe_load *load)
{
	size_t size = PAGE_SIZE + load->data_start;
	u8 *image;

	build->pages = up_safe_memory_suffices(size) ? kvzalloc(size, UP_SAFE_GFP) : NULL;
	if (!build->pages)
		return -ENOMEM;
	image = build->pages + PAGE_SIZE;
	if (copy_from_user(image, u64_to_user_ptr(load->image),
			   min(load->file_size, load->data_start)))
		return -EFAULT;
	write_runtime(build->pages);
	memset(image + load->text_size, UP_SAFE_FILLER,
	       PAGE_ALIGN(load->text_size) - load->text_size);
	return 0;
}

/* @build starts as zeros, and is to be freed whether or not this succeeds. */
int up_safe_build_copy(struct up_safe_build *build, struct up_safe_install *install)
{
	struct up_safe_load *load = &install->load;
	const char *reason = objection(install);

	if (reason)
		return up_safe_refuse(load, "%s", reason);
	build->ring = load->ring;
	build->text_size = load->text_size;
	build->data_start = load->data_start;
	build->image_size = load->image_size;
	return copy_entries(build, load) ?: copy_layout(&build->layout, install) ?:
	       copy_code(build, load) ?: up_safe_check(build, load);
}

void up_safe_build_free(struct up_safe_build *build)
{
	kvfree(build->pages);
	kvfree(build->entries);
	kvfree(build->layout.variables);
}
