/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What an administrator has loaded, by name, and who may use it. Anycall's
 * programs and safecall's libraries each have a set of names of their own.
 */
#ifndef UP_CORE_REGISTRY_H
#define UP_CORE_REGISTRY_H

#include <linux/mutex.h>
#include <linux/rculist.h>

#include "grants.h"

/* The part of a program or a library that the registry knows. */
struct up_listing {
	struct list_head link;
	char name[UP_NAME_SIZE];
	struct up_grants __rcu *grants;
	unsigned long revocations;	/* changes of the grants that took someone out */
	bool listed;
};

struct up_registry {
	struct mutex lock;		/* for any change, to the listings too */
	struct list_head listings;	/* sorted by name */
	unsigned int count, limit;
};

#define UP_DEFINE_REGISTRY(registry, most)				\
	struct up_registry registry = {					\
		.lock		= __MUTEX_INITIALIZER(registry.lock),	\
		.listings	= LIST_HEAD_INIT(registry.listings),	\
		.limit		= (most),				\
	}

/* For UP_NAME_SIZE bytes, which need not hold a NUL. */
bool up_name_valid(const char *name);

/* @listing starts as zeros, and can be released whether or not this succeeds. */
int up_listing_init(struct up_listing *listing, const char *name, const struct up_grants *grants);
void up_listing_release(struct up_listing *listing);
bool up_listing_allows(const struct up_listing *listing);
void up_listing_copy_grants(const struct up_listing *listing, struct up_grants *grants);

/* Under the lock, or under RCU if a removed listing outlasts a grace period. */
struct up_listing *up_registry_find(struct up_registry *registry, const char *name);

/* The rest need the lock. */
int up_registry_add(struct up_registry *registry, struct up_listing *listing,
		    struct up_listing *replaced);
void up_registry_remove(struct up_registry *registry, struct up_listing *listing);
int up_registry_regrant(struct up_registry *registry, struct up_listing *listing,
			const struct up_regrant *change);

#endif
