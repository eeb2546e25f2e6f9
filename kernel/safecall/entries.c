// SPDX-License-Identifier: GPL-2.0
/*
 * A library's entries. Clients keep their addresses, so a name keeps its place
 * through every upgrade. One that the present build lacks has no function.
 */
#include <linux/uaccess.h>

#include "safecall.h"

/* Whether there are places for the entries that @build adds. */
bool up_safe_entries_fit(const struct up_safe_library *library, const struct up_safe_build *build)
{
	u32 i, count = library->entry_count;

	for (i = 0; i < build->entry_count; i++)
		count += !up_safe_entry_named(library->entries, library->entry_count,
					      build->entries[i].name);
	return count <= UP_SAFE_MAX_ENTRIES;
}

/* Leads each entry point to its function in @build. Only a search by name can run meanwhile. */
void up_safe_entries_adopt(struct up_safe_library *library, const struct up_safe_build *build)
{
	u32 i, count = library->entry_count;

	for (i = 0; i < build->entry_count; i++)
		if (!up_safe_entry_named(library->entries, count, build->entries[i].name))
			library->entries[count++] = build->entries[i];
	for (i = 0; i < UP_SAFE_MAX_ENTRIES; i++) {
		const struct up_safe_entry *entry = NULL;

		if (i < count)
			entry = up_safe_entry_named(build->entries, build->entry_count,
						    library->entries[i].name);
		WRITE_ONCE(library->entries[i].function, entry ? entry->function : UP_SAFE_NOWHERE);
		WRITE_ONCE(library->functions[i],
			   entry ? library->runtime + PAGE_SIZE + entry->function :
				   up_safe_label(library, up_safe_runtime_unused));
	}
	WRITE_ONCE(library->slots, ALIGN(count, PAGE_SIZE >> SAFE_ENTRY_SHIFT));
	/* Pairs with the search below, which must find the new names written. */
	smp_store_release(&library->entry_count, count);
}

int up_safe_entries_find(const struct up_safe_library *library, const char *name, u64 *address)
{
	/* Pairs with the store above. */
	u32 count = smp_load_acquire(&library->entry_count);
	const struct up_safe_entry *entry = up_safe_entry_named(library->entries, count, name);

	if (!entry || READ_ONCE(entry->function) == UP_SAFE_NOWHERE)
		return -ENOSYS;
	*address = library->address + ((entry - library->entries) << SAFE_ENTRY_SHIFT);
	return 0;
}

int up_safe_entries_describe(const struct up_safe_library *library, struct up_safe_status *status)
{
	struct up_safe_entry __user *out = u64_to_user_ptr(status->entries);
	u32 i;

	lockdep_assert_held(&up_safe_registry.lock);
	status->entry_count = 0;
	for (i = 0; i < library->entry_count; i++) {
		if (library->entries[i].function == UP_SAFE_NOWHERE)
			continue;
		if (copy_to_user(out + status->entry_count++, &library->entries[i], sizeof(*out)))
			return -EFAULT;
	}
	return 0;
}
