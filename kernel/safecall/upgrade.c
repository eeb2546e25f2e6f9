// SPDX-License-Identifier: GPL-2.0
/*
 * Gives a loaded library a new build's code and constants, and keeps its data.
 * No call runs on both builds, and none on the one while another is on the other.
 */
#include <linux/sizes.h>

#include "safecall.h"

static bool is_known(const struct up_safe_layout *layout)
{
	return layout->count || !layout->size;
}

/* Where there are several of that name, the one at the same offset is meant. */
static const struct up_safe_variable *counterpart(const struct up_safe_layout *layout,
						  const struct up_safe_variable *variable)
{
	const struct up_safe_variable *found = NULL;
	u32 i;

	for (i = 0; i < layout->count; i++)
		if (!strcmp(layout->variables[i].name, variable->name) &&
		    (!found || layout->variables[i].offset == variable->offset))
			found = &layout->variables[i];
	cond_resched();
	return found;
}

#define DIFFERS(what, variable) \
	up_safe_refuse(load, "its data has another layout: %.40s " what, (variable)->name)

/* A variable that has only moved is named last, since that usually follows from another change. */
static int compare(const struct up_safe_layout *old, const struct up_safe_layout *new,
		   struct up_safe_load *load)
{
	const struct up_safe_variable *variable, *other, *moved = NULL;

	if (!is_known(new))
		return up_safe_refuse(load, "its data's layout is not recorded; build it again");
	if (!is_known(old))
		return up_safe_refuse(load, "the layout of the loaded library's data is not recorded");
	for (variable = old->variables; variable < old->variables + old->count; variable++) {
		other = counterpart(new, variable);
		if (!other)
			return DIFFERS("is gone", variable);
		if (other->size != variable->size)
			return DIFFERS("has another size", variable);
		if (!other->type || !variable->type)
			return up_safe_refuse(load, "the type of %.40s is not recorded",
					      variable->name);
		if (other->type != variable->type)
			return DIFFERS("has another type", variable);
		if (other->offset != variable->offset)
			moved = moved ?: variable;
	}
	for (variable = new->variables; variable < new->variables + new->count; variable++) {
		other = counterpart(old, variable);
		if (!other || (!moved && other->offset != variable->offset))
			return DIFFERS("is new", variable);
	}
	if (moved)
		return DIFFERS("has moved", moved);
	if (old->size != new->size)
		return up_safe_refuse(load, "its data has another layout: the size differs");
	return 0;
}

/* Whether @variable points at the present build's code or constants. */
static bool would_dangle(const struct up_safe_library *library,
			 const struct up_safe_variable *variable)
{
	const u8 *bytes = library->memory + library->room + variable->offset;
	unsigned long word;
	size_t at;

	if (!variable->pointer_step)
		return false;
	for (at = 0; at + sizeof(word) <= variable->size; at += variable->pointer_step) {
		memcpy(&word, bytes + at, sizeof(word));
		if (word - library->runtime < PAGE_SIZE + library->data_start)
			return true;
		if (IS_ALIGNED(at, SZ_1M))
			cond_resched();
	}
	return false;
}

/* No call is in the library. */
static int exchange(struct up_safe_library *library, const struct up_safe_build *build,
		    struct up_safe_load *load)
{
	u32 i;

	if (library->broken)
		return up_safe_refuse(load, "the loaded library is broken, so its data is unfit");
	for (i = 0; i < library->layout.count; i++)
		if (would_dangle(library, &library->layout.variables[i]))
			return up_safe_refuse(load, "%.40s points at the old build's constants or code",
					      library->layout.variables[i].name);
	return up_safe_image_install(library, build);
}

int up_safe_upgrade(struct up_safe_library *library, struct up_safe_build *build,
		    struct up_safe_install *install)
{
	struct up_safe_load *load = &install->load;
	int err = compare(&library->layout, &build->layout, load);

	if (err)
		return err;
	if (PAGE_SIZE + build->data_start > library->room)
		return up_safe_refuse(load, "its code and constants have grown by over 256 KiB");
	if (!up_safe_entries_fit(library, build))
		return up_safe_refuse(load, "it and the earlier builds have over 256 entries");
	err = up_safe_image_relocate(library, build, install);
	if (err)
		return err;
	err = up_safe_pause(library) ? exchange(library, build, load) : -EBUSY;
	up_safe_resume();
	return err;
}
