// SPDX-License-Identifier: GPL-2.0
/* The table of libraries: loading, finding and unloading. */
#include <linux/capability.h>
#include <linux/delay.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/random.h>
#include <linux/sizes.h>
#include <linux/slab.h>

#include "../core/lockdown.h"
#include "safecall.h"

/*
 * Each load starts further into its domain, so an address that a client kept
 * from an unloaded library names no other for two million loads.
 */
#define SHIFT_STEP	SZ_64K
#define SHIFTS		(SZ_512M / SHIFT_STEP)

#define UNLOAD_WAIT_MS	500
#define POLL_MS		10
#define RETIRE_POLL	HZ

static_assert(UP_SAFE_MAX_LIBRARIES == SAFE_DOMAINS);
static_assert(SZ_512M + SZ_1M + UP_SAFE_MAX_IMAGE <= UP_SAFE_DOMAIN_SIZE);

struct up_safe_library __rcu *up_safe_open[SAFE_DOMAINS];

/* Its lock is also for changing up_safe_open, and these two. */
UP_DEFINE_REGISTRY(up_safe_registry, UP_SAFE_MAX_LIBRARIES);
/* Also the unloaded libraries that calls are still in. */
static struct up_safe_library __rcu *resident[SAFE_DOMAINS];
static unsigned long serial;

/* The caller is in the library, or only compares the pointer. */
struct up_safe_library *up_safe_library_at(unsigned int domain)
{
	return rcu_dereference_raw(resident[domain]);
}

static struct up_safe_library *open_at(unsigned int domain)
{
	return rcu_dereference_protected(up_safe_open[domain],
					 lockdep_is_held(&up_safe_registry.lock));
}

static struct up_safe_library *named(const char *name)
{
	struct up_listing *listing = up_registry_find(&up_safe_registry, name);

	return listing ? container_of(listing, struct up_safe_library, listing) : NULL;
}

int up_safe_find(const char *name, const char *entry_name, u64 *address)
{
	struct up_safe_library *library;
	int err;

	rcu_read_lock();
	library = named(name);
	if (!library)
		err = -ENOENT;
	else if (!up_listing_allows(&library->listing))
		err = -EACCES;
	else
		err = up_safe_entries_find(library, entry_name, address);
	rcu_read_unlock();
	return err;
}

static int choose_address(struct up_safe_library *library, struct up_safe_load *load)
{
	unsigned int tries;

	lockdep_assert_held(&up_safe_registry.lock);
	for (tries = 0; tries < SAFE_DOMAINS; tries++) {
		unsigned long domain = serial % SAFE_DOMAINS;
		unsigned long shift = serial / SAFE_DOMAINS % SHIFTS;

		serial++;
		if (!rcu_access_pointer(resident[domain])) {
			library->address = UP_SAFE_WINDOW + (domain << SAFE_DOMAIN_SHIFT) +
					   shift * SHIFT_STEP;
			return 0;
		}
	}
	up_safe_refuse(load, "256 libraries are loaded already");
	return -ENOSPC;
}

static void free_library(struct up_safe_library *library)
{
	if (library->cpu)
		up_safe_forget_credentials(library);
	free_percpu(library->cpu);
	up_safe_image_free(library);
	up_listing_release(&library->listing);
	kvfree(library->layout.variables);
	kvfree(library->entries);
	kfree(library);
}

/* Frees an unloaded library, unless a call is still in it. */
static bool try_to_free(struct up_safe_library *library)
{
	if (!up_safe_is_empty(library))
		return false;
	mutex_lock(&up_safe_registry.lock);
	RCU_INIT_POINTER(resident[up_safe_domain(library->address)], NULL);
	/* Under the lock, so that the domain is empty before it is used again. */
	free_library(library);
	mutex_unlock(&up_safe_registry.lock);
	module_put(THIS_MODULE);
	return true;
}

static void retire(struct work_struct *work)
{
	struct up_safe_library *library = container_of(work, struct up_safe_library, retire.work);

	if (!try_to_free(library))
		queue_delayed_work(up_workqueue, &library->retire, RETIRE_POLL);
}

/* For a library that has been taken out of the registry and of up_safe_open. */
static void free_when_unused(struct up_safe_library *library)
{
	unsigned int waited;

	synchronize_rcu();
	/* A caller can stall its call for ever, in a page fault or a system call. */
	for (waited = 0; waited < UNLOAD_WAIT_MS; waited += POLL_MS) {
		if (try_to_free(library))
			return;
		msleep(POLL_MS);
	}
	queue_delayed_work(up_workqueue, &library->retire, RETIRE_POLL);
}

/* The library takes over the layout of @build. */
static int prepare(struct up_safe_library *library, struct up_safe_build *build,
		   const struct up_safe_load *load)
{
	library->id = get_random_u64();
	swap(library->layout, build->layout);
	init_waitqueue_head(&library->sleepers);
	INIT_DELAYED_WORK(&library->retire, retire);
	library->cpu = alloc_percpu(struct up_safe_cpu);
	library->entries = kvcalloc(UP_SAFE_MAX_ENTRIES, sizeof(*library->entries), GFP_KERNEL);
	if (!library->cpu || !library->entries)
		return -ENOMEM;
	return up_listing_init(&library->listing, load->name, &load->grants) ?:
	       up_safe_image_create(library, load);
}

/* The library takes calls before its name leads to it, and @old until its name no longer does. */
static void publish(struct up_safe_library *library, struct up_safe_library *old)
{
	__module_get(THIS_MODULE);
	rcu_assign_pointer(resident[up_safe_domain(library->address)], library);
	rcu_assign_pointer(up_safe_open[up_safe_domain(library->address)], library);
	/* There is a place in the registry for each domain, and it has got one of those. */
	up_registry_add(&up_safe_registry, &library->listing, old ? &old->listing : NULL);
	if (old)
		RCU_INIT_POINTER(up_safe_open[up_safe_domain(old->address)], NULL);
	up_safe_hook_attach();
}

static int load_new(struct up_safe_build *build, struct up_safe_install *install)
{
	struct up_safe_library *old, *library = kzalloc(sizeof(*library), GFP_KERNEL);
	struct up_safe_load *load = &install->load;
	int err;

	if (!library)
		return -ENOMEM;
	err = prepare(library, build, load);
	mutex_lock(&up_safe_registry.lock);
	old = named(load->name);
	if (!err && old && install->mode == UP_SAFE_NEW)
		err = -EEXIST;
	err = err ?: choose_address(library, load) ?: up_safe_image_place(library) ?:
	      up_safe_image_relocate(library, build, install) ?:
	      up_safe_image_install(library, build);
	if (err)
		free_library(library);
	else
		publish(library, old);
	mutex_unlock(&up_safe_registry.lock);
	if (!err && old)
		free_when_unused(old);
	return err;
}

static int upgrade(struct up_safe_build *build, struct up_safe_install *install)
{
	struct up_safe_library *library;
	int err;

	mutex_lock(&up_safe_registry.lock);
	library = named(install->load.name);
	err = library ? up_safe_upgrade(library, build, install) : -ENOENT;
	mutex_unlock(&up_safe_registry.lock);
	return err;
}

int up_safe_install(struct up_safe_install *install)
{
	struct up_safe_load *load = &install->load;
	struct up_safe_build build = {};
	const char *reason;
	int err;

	load->refused_at = UP_SAFE_NOWHERE;
	memset(load->reason, 0, sizeof(load->reason));
	if (load->version != UP_SAFE_VERSION)
		return -EPROTO;
	if (!capable(CAP_SYS_MODULE)) {
		up_safe_refuse(load, "a library is kernel code, and loading it takes CAP_SYS_MODULE");
		return -EPERM;
	}
	reason = up_lockdown_objects_to_code();
	if (reason)
		return up_safe_refuse(load, "%s", reason);
	err = up_safe_build_copy(&build, install);
	if (!err && install->mode == UP_SAFE_UPGRADE)
		err = upgrade(&build, install);
	else if (!err)
		err = load_new(&build, install);
	up_safe_build_free(&build);
	return err;
}

int up_safe_regrant(const struct up_regrant *change)
{
	struct up_safe_library *library;
	int err;

	mutex_lock(&up_safe_registry.lock);
	library = named(change->name);
	err = library ? up_registry_regrant(&up_safe_registry, &library->listing, change) : -ENOENT;
	if (!err)
		up_safe_forget(library);
	mutex_unlock(&up_safe_registry.lock);
	return err;
}

int up_safe_unload(const char *name)
{
	struct up_safe_library *library;

	mutex_lock(&up_safe_registry.lock);
	library = named(name);
	if (library) {
		up_registry_remove(&up_safe_registry, &library->listing);
		RCU_INIT_POINTER(up_safe_open[up_safe_domain(library->address)], NULL);
	}
	mutex_unlock(&up_safe_registry.lock);
	if (!library)
		return -ENOENT;
	free_when_unused(library);
	return 0;
}

int up_safe_identify(struct up_safe_instance *instance)
{
	struct up_safe_library *library;

	mutex_lock(&up_safe_registry.lock);
	library = named(instance->name);
	if (library)
		instance->id = library->id;
	mutex_unlock(&up_safe_registry.lock);
	return library ? 0 : -ENOENT;
}

static int describe(const struct up_safe_library *library, struct up_safe_status *status)
{
	status->position = up_safe_domain(library->address);
	status->ring = library->ring;
	status->image_size = library->image_size;
	status->broken = READ_ONCE(library->broken);
	status->gate_calls = up_safe_count_entered(library, UP_SAFE_GATE) +
			     up_safe_count_entered(library, UP_SAFE_LATE_GATE);
	status->trapped_calls = up_safe_count_entered(library, UP_SAFE_TRAP);
	status->direct_calls = up_safe_count_entered(library, UP_SAFE_DIRECT);
	status->faults = atomic_long_read(&library->faults);
	memcpy(status->name, library->listing.name, sizeof(status->name));
	up_listing_copy_grants(&library->listing, &status->grants);
	return up_safe_entries_describe(library, status);
}

int up_safe_status(struct up_safe_status *status)
{
	unsigned int domain;
	int err = -ENOENT;

	if (status->reserved)
		return -EINVAL;
	mutex_lock(&up_safe_registry.lock);
	for (domain = status->position; domain < SAFE_DOMAINS && err == -ENOENT; domain++)
		if (open_at(domain))
			err = describe(open_at(domain), status);
	mutex_unlock(&up_safe_registry.lock);
	return err;
}
