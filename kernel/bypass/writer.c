// SPDX-License-Identifier: GPL-2.0
/*
 * Notices when a file with translated code is opened for writing, or truncated.
 *
 * A watch is a read delegation, which the kernel breaks before such a call goes
 * on. We give it up at once, so the traces are gone before the first write and
 * nobody is delayed or denied. An fsnotify mark would tell us as much, but would
 * slow every read and write on the whole file system.
 */
#include <linux/cred.h>
#include <linux/file.h>
#include <linux/module.h>
#include <linux/sched/task.h>
#include <linux/slab.h>

#include "../core/compat.h"
#include "bypass.h"

/* One for each open file, so a process shares it with those that it has forked. */
struct up_writer_watch {
	struct file *file;		/* with a reference, so the lease cannot go unannounced */
	struct list_head node;
	unsigned int users;
	bool broken;
};

/* The kernel's own, since 6.1 asks whether the caller may take a lease. */
static const struct cred *credentials;
static LIST_HEAD(watches);
static DEFINE_MUTEX(watches_mutex);

/* The kernel calls this with the inode's lease lock held, and then frees the lease. */
static bool lease_broken(up_lease_t *lease)
{
	struct up_writer_watch *watch = up_lease_field(lease, owner);

	WRITE_ONCE(watch->broken, true);
	/* Pairs with up_writer_is_watching(). */
	smp_mb();
	up_code_file_written(watch);
	/* By the time that it is freed, the module may be gone. */
	lease->fl_lmops = NULL;
	return true;
}

static up_lease_ops_t lease_ops = {
	.lm_break	= lease_broken,
	.lm_change	= lease_modify,
	UP_LEASE_MORE_OPS
};

static int set_lease(struct file *file, int type, up_lease_t **lease, void *owner)
{
	const struct cred *own = override_creds(credentials);
	int err = generic_setlease(file, type, lease, &owner);

	revert_creds(own);
	return err;
}

static struct up_writer_watch *watch_create(struct file *file)
{
	struct up_writer_watch *watch = kzalloc(sizeof(*watch), GFP_KERNEL);
	up_lease_t *lease = up_lease_alloc();
	int err = -ENOMEM;

	if (watch && lease) {
		lease->fl_lmops = &lease_ops;
		up_lease_field(lease, flags) = FL_DELEG;
		up_lease_field(lease, type) = F_RDLCK;
		up_lease_field(lease, owner) = watch;
		up_lease_field(lease, pid) = current->tgid;
		up_lease_field(lease, file) = file;
		err = set_lease(file, F_RDLCK, &lease, watch);
	}
	/* The kernel has taken it, unless that failed. */
	if (lease)
		up_lease_free(lease);
	if (err) {
		kfree(watch);
		return ERR_PTR(err);
	}
	watch->file = get_file(file);
	list_add(&watch->node, &watches);
	return watch;
}

/* EAGAIN if the file is open for writing, or is being changed. */
struct up_writer_watch *up_writer_watch(struct file *file)
{
	struct up_writer_watch *watch;

	mutex_lock(&watches_mutex);
	list_for_each_entry(watch, &watches, node)
		if (watch->file == file && !READ_ONCE(watch->broken))
			break;
	if (list_entry_is_head(watch, &watches, node))
		watch = watch_create(file);
	if (!IS_ERR(watch))
		watch->users++;
	mutex_unlock(&watches_mutex);
	return watch;
}

/* A watch speaks only once. If it has not yet, it will find all that was listed before now. */
bool up_writer_is_watching(const struct up_writer_watch *watch)
{
	/* Pairs with lease_broken(). */
	smp_mb();
	return !READ_ONCE(watch->broken);
}

void up_writer_unwatch(struct up_writer_watch *watch)
{
	bool last;
	int err;

	if (!watch)
		return;
	mutex_lock(&watches_mutex);
	last = !--watch->users;
	if (last)
		list_del(&watch->node);
	mutex_unlock(&watches_mutex);
	if (!last)
		return;
	/* This also waits for a break that is under way. */
	err = set_lease(watch->file, F_UNLCK, NULL, watch);
	fput(watch->file);
	/* On 6.1 a security module could refuse, and the lease would then still lead here. */
	if (err && err != -EAGAIN)
		__module_get(THIS_MODULE);
	else
		kfree(watch);
}

int __init up_writer_init(void)
{
	credentials = prepare_kernel_cred(&init_task);
	return credentials ? 0 : -ENOMEM;
}

void up_writer_exit(void)
{
	put_cred(credentials);
}
