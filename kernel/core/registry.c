// SPDX-License-Identifier: GPL-2.0
#include <linux/ctype.h>
#include <linux/slab.h>
#include <linux/string.h>

#include "registry.h"

static_assert(UP_ANYCALL_NAME_SIZE == UP_NAME_SIZE && UP_SAFE_NAME_SIZE == UP_NAME_SIZE);

bool up_name_valid(const char *name)
{
	size_t i, length = strnlen(name, UP_NAME_SIZE);

	for (i = 0; i < length; i++)
		if (!(isascii(name[i]) && isalnum(name[i])) && !strchr("_.-", name[i]))
			return false;
	return length && length < UP_NAME_SIZE;
}

int up_listing_init(struct up_listing *listing, const char *name, const struct up_grants *grants)
{
	struct up_grants *copy = kmemdup(grants, sizeof(*grants), GFP_KERNEL);

	strscpy(listing->name, name, sizeof(listing->name));
	RCU_INIT_POINTER(listing->grants, copy);
	return copy ? 0 : -ENOMEM;
}

void up_listing_release(struct up_listing *listing)
{
	kfree(rcu_dereference_protected(listing->grants, true));
}

/* Whether the current task may use it. */
bool up_listing_allows(const struct up_listing *listing)
{
	bool allowed;

	rcu_read_lock();
	allowed = up_grants_allow(rcu_dereference(listing->grants));
	rcu_read_unlock();
	return allowed;
}

void up_listing_copy_grants(const struct up_listing *listing, struct up_grants *grants)
{
	rcu_read_lock();
	*grants = *rcu_dereference(listing->grants);
	rcu_read_unlock();
}

struct up_listing *up_registry_find(struct up_registry *registry, const char *name)
{
	struct up_listing *listing;

	list_for_each_entry_rcu(listing, &registry->listings, link,
				lockdep_is_held(&registry->lock))
		if (!strncmp(listing->name, name, UP_NAME_SIZE))
			return listing;
	return NULL;
}

/* @replaced is whatever has the name now. A search meanwhile finds the one or the other. */
int up_registry_add(struct up_registry *registry, struct up_listing *listing,
		    struct up_listing *replaced)
{
	struct list_head *before = &registry->listings;
	struct up_listing *other;

	lockdep_assert_held(&registry->lock);
	if (!replaced && registry->count == registry->limit)
		return -ENOSPC;
	listing->listed = true;
	if (replaced) {
		list_replace_rcu(&replaced->link, &listing->link);
		WRITE_ONCE(replaced->listed, false);
		return 0;
	}
	list_for_each_entry(other, &registry->listings, link)
		if (strcmp(other->name, listing->name) < 0)
			before = &other->link;
	list_add_rcu(&listing->link, before);
	registry->count++;
	return 0;
}

void up_registry_remove(struct up_registry *registry, struct up_listing *listing)
{
	lockdep_assert_held(&registry->lock);
	list_del_rcu(&listing->link);
	WRITE_ONCE(listing->listed, false);
	registry->count--;
}

/*
 * Afterwards no RCU reader, and no code with preemption off, acts on the old
 * grants. The caller then drops whatever remembers a check of them.
 */
int up_registry_regrant(struct up_registry *registry, struct up_listing *listing,
			const struct up_regrant *change)
{
	struct up_grants *old, *new;
	int err;

	old = rcu_dereference_protected(listing->grants, lockdep_is_held(&registry->lock));
	new = kmemdup(old, sizeof(*old), GFP_KERNEL);
	if (!new)
		return -ENOMEM;
	err = up_grants_change(new, change);
	if (err) {
		kfree(new);
		return err;
	}
	rcu_assign_pointer(listing->grants, new);
	synchronize_rcu();
	if (!up_grants_cover(new, old))
		WRITE_ONCE(listing->revocations, listing->revocations + 1);
	kfree(old);
	return 0;
}
