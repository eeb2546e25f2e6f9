// SPDX-License-Identifier: GPL-2.0
/* The table of libraries: loading, finding and unloading. */
#include <linux/capability.h>
#include <linux/ctype.h>
#include <linux/delay.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/random.h>
#include <linux/sizes.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "../core/lockdown.h"
#include "../core/grants.h"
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

static DEFINE_MUTEX(lock);	/* for changing that, and these: */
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
	return rcu_dereference_check(up_safe_open[domain], lockdep_is_held(&lock));
}

static struct up_safe_library *named(const char *name)
{
	unsigned int domain;

	for (domain = 0; domain < SAFE_DOMAINS; domain++) {
		struct up_safe_library *library = open_at(domain);

		if (library && !strncmp(library->name, name, UP_SAFE_NAME_SIZE))
			return library;
	}
	return NULL;
}

static const struct up_safe_entry *entry_named(const struct up_safe_library *library,
					       const char *name)
{
	u32 i;

	for (i = 0; i < library->entry_count; i++)
		if (!strncmp(library->entries[i].name, name, UP_SAFE_NAME_SIZE))
			return &library->entries[i];
	return NULL;
}

int up_safe_find(const char *name, const char *entry_name, u64 *address)
{
	const struct up_safe_entry *entry;
	struct up_safe_library *library;
	int err = -ENOENT;

	rcu_read_lock();
	library = named(name);
	if (!library)
		goto unlock;
	err = -EACCES;
	if (!up_grants_allow(&library->grants))
		goto unlock;
	entry = entry_named(library, entry_name);
	err = entry ? 0 : -ENOSYS;
	if (entry)
		*address = library->address + ((entry - library->entries) << SAFE_ENTRY_SHIFT);
unlock:
	rcu_read_unlock();
	return err;
}

int up_safe_refuse(struct up_safe_load *load, const char *reason)
{
	strscpy(load->reason, reason, sizeof(load->reason));
	return -EINVAL;
}

static bool name_valid(const char *name)
{
	size_t i, length = strnlen(name, UP_SAFE_NAME_SIZE);

	for (i = 0; i < length; i++)
		if (!(isascii(name[i]) && isalnum(name[i])) && !strchr("_.-", name[i]))
			return false;
	return length && length < UP_SAFE_NAME_SIZE;
}

static const char *objection(const struct up_safe_load *load)
{
	if (load->reserved || !up_grants_valid(&load->grants))
		return "the request is malformed";
	if (!name_valid(load->name))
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
	if (!PAGE_ALIGNED(load->data_start) || load->data_start < load->text_size ||
	    load->data_start > load->image_size || load->file_size < load->text_size ||
	    load->file_size > load->image_size)
		return "its code, constants and data are out of order";
	return NULL;
}

static int copy_entries(struct up_safe_library *library, struct up_safe_load *load)
{
	struct up_safe_entry *entries;
	u32 i;

	entries = vmemdup_user(u64_to_user_ptr(load->entries),
			       load->entry_count * sizeof(*entries));
	if (IS_ERR(entries))
		return PTR_ERR(entries);
	library->entries = entries;
	library->entry_count = load->entry_count;
	for (i = 0; i < load->entry_count; i++) {
		if (!name_valid(entries[i].name))
			return up_safe_refuse(load, "an entry has a malformed name");
		if (entry_named(library, entries[i].name) != &entries[i])
			return up_safe_refuse(load, "two entries have the same name");
	}
	return 0;
}

static int choose_address(struct up_safe_library *library, struct up_safe_load *load)
{
	unsigned int tries;

	lockdep_assert_held(&lock);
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
	int cpu;

	if (library->cpu)
		for_each_possible_cpu(cpu)
			put_cred(per_cpu_ptr(library->cpu, cpu)->allowed);
	free_percpu(library->cpu);
	up_safe_image_free(library);
	kvfree(library->entries);
	kfree(library);
}

static unsigned long sum_entered(const struct up_safe_library *library, enum up_safe_way way)
{
	unsigned long sum = 0;
	int cpu;

	for_each_possible_cpu(cpu)
		sum += READ_ONCE(per_cpu_ptr(library->cpu, cpu)->entered[way]);
	return sum;
}

/* Nothing enters any more, so the counts only approach each other. */
static bool kernel_is_inside(const struct up_safe_library *library)
{
	unsigned long inside = 0;
	int cpu, way;

	for (way = 0; way < UP_SAFE_WAYS; way++)
		inside += sum_entered(library, way);
	for_each_possible_cpu(cpu)
		inside -= READ_ONCE(per_cpu_ptr(library->cpu, cpu)->left);
	return inside;
}

/* Frees an unloaded library, unless a call is still in it. */
static bool try_to_free(struct up_safe_library *library)
{
	/* First, since whoever is inside may yet give a thread a permit. */
	bool busy = kernel_is_inside(library);

	if ((up_safe_native && up_safe_thread_evict(library)) || busy)
		return false;
	mutex_lock(&lock);
	RCU_INIT_POINTER(resident[up_safe_domain(library->address)], NULL);
	/* Under the lock, so that the domain is empty before it is used again. */
	free_library(library);
	mutex_unlock(&lock);
	module_put(THIS_MODULE);
	return true;
}

static void retire(struct work_struct *work)
{
	struct up_safe_library *library = container_of(work, struct up_safe_library, retire.work);

	if (!try_to_free(library))
		queue_delayed_work(up_workqueue, &library->retire, RETIRE_POLL);
}

/* For a library that has been taken out of up_safe_open. */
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

int up_safe_load(struct up_safe_load *load, bool replace)
{
	const char *reason = objection(load);
	struct up_safe_library *library, *old;
	int err;

	load->refused_at = UP_SAFE_NOWHERE;
	memset(load->reason, 0, sizeof(load->reason));
	if (load->version != UP_SAFE_VERSION)
		return -EPROTO;
	if (!capable(CAP_SYS_MODULE)) {
		up_safe_refuse(load, "a library is kernel code, and loading it takes CAP_SYS_MODULE");
		return -EPERM;
	}
	reason = up_lockdown_objects_to_code() ?: reason;
	if (reason)
		return up_safe_refuse(load, reason);
	library = kzalloc(sizeof(*library), GFP_KERNEL);
	if (!library)
		return -ENOMEM;
	strscpy(library->name, load->name, sizeof(library->name));
	library->id = get_random_u64();
	library->grants = load->grants;
	library->ring = load->ring;
	init_waitqueue_head(&library->sleepers);
	INIT_DELAYED_WORK(&library->retire, retire);
	library->cpu = alloc_percpu(struct up_safe_cpu);
	err = library->cpu ? 0 : -ENOMEM;
	err = err ?: copy_entries(library, load) ?: up_safe_image_copy(library, load) ?:
	      up_safe_check(library, load);

	mutex_lock(&lock);
	old = named(library->name);
	if (!err && old && !replace)
		err = -EEXIST;
	err = err ?: choose_address(library, load) ?: up_safe_image_place(library, load);
	if (err) {
		free_library(library);
	} else {
		__module_get(THIS_MODULE);
		rcu_assign_pointer(resident[up_safe_domain(library->address)], library);
		rcu_assign_pointer(up_safe_open[up_safe_domain(library->address)], library);
		if (old) {
			/* A search by name that has passed the new slot must still find the old. */
			synchronize_rcu();
			RCU_INIT_POINTER(up_safe_open[up_safe_domain(old->address)], NULL);
		}
	}
	mutex_unlock(&lock);
	if (!err && old)
		free_when_unused(old);
	return err;
}

int up_safe_unload(const char *name)
{
	struct up_safe_library *library;

	mutex_lock(&lock);
	library = named(name);
	if (library)
		RCU_INIT_POINTER(up_safe_open[up_safe_domain(library->address)], NULL);
	mutex_unlock(&lock);
	if (!library)
		return -ENOENT;
	free_when_unused(library);
	return 0;
}

int up_safe_identify(struct up_safe_instance *instance)
{
	struct up_safe_library *library;

	mutex_lock(&lock);
	library = named(instance->name);
	if (library)
		instance->id = library->id;
	mutex_unlock(&lock);
	return library ? 0 : -ENOENT;
}

static int describe(const struct up_safe_library *library, struct up_safe_status *status)
{
	status->position = up_safe_domain(library->address);
	status->ring = library->ring;
	status->entry_count = library->entry_count;
	status->image_size = library->image_size;
	status->broken = READ_ONCE(library->broken);
	status->gate_calls = sum_entered(library, UP_SAFE_GATE) +
			     sum_entered(library, UP_SAFE_LATE_GATE);
	status->trapped_calls = sum_entered(library, UP_SAFE_TRAP);
	status->direct_calls = sum_entered(library, UP_SAFE_DIRECT);
	status->faults = atomic_long_read(&library->faults);
	memcpy(status->name, library->name, sizeof(status->name));
	status->grants = library->grants;
	return copy_to_user(u64_to_user_ptr(status->entries), library->entries,
			    library->entry_count * sizeof(*library->entries)) ? -EFAULT : 0;
}

int up_safe_status(struct up_safe_status *status)
{
	unsigned int domain;
	int err = -ENOENT;

	if (status->reserved)
		return -EINVAL;
	mutex_lock(&lock);
	for (domain = status->position; domain < SAFE_DOMAINS && err == -ENOENT; domain++)
		if (open_at(domain))
			err = describe(open_at(domain), status);
	mutex_unlock(&lock);
	return err;
}
