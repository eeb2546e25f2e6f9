// SPDX-License-Identifier: GPL-2.0
/*
 * Notices when a file with translated code is opened for writing. fsnotify
 * tells us before open() returns, so the traces are gone before the first write,
 * and nobody is denied anything that they could do natively.
 */
#include <linux/fsnotify_backend.h>
#include <linux/slab.h>
#include <linux/wait_bit.h>

#include "bypass.h"

/* One for each inode, so that opening libc costs the same however many use it. */
struct up_writer_watch {
	struct fsnotify_mark mark;
	struct list_head node;
	const struct inode *inode;	/* only to be compared */
	unsigned int users;
};

static struct fsnotify_group *group;
static atomic_t unfreed;
static LIST_HEAD(watches);
static DEFINE_MUTEX(watches_mutex);

static int file_touched(struct fsnotify_mark *mark, u32 mask, struct inode *inode,
			struct inode *dir, const struct qstr *name, u32 cookie)
{
	if ((mask & FS_MODIFY) || !inode || inode_is_open_for_write(inode))
		up_code_file_written(container_of(mark, struct up_writer_watch, mark));
	return 0;
}

/* Called as well when the file is deleted, after which a writer would go unseen. */
static void watch_detached(struct fsnotify_mark *mark, struct fsnotify_group *owner)
{
	up_code_file_written(container_of(mark, struct up_writer_watch, mark));
}

static void free_watch(struct fsnotify_mark *mark)
{
	kfree(container_of(mark, struct up_writer_watch, mark));
	if (atomic_dec_and_test(&unfreed))
		wake_up_var(&unfreed);
}

static const struct fsnotify_ops ops = {
	.handle_inode_event	= file_touched,
	.freeing_mark		= watch_detached,
	.free_mark		= free_watch,
};

static struct up_writer_watch *watch_create(struct inode *inode)
{
	struct up_writer_watch *watch = kzalloc(sizeof(*watch), GFP_KERNEL);

	if (!watch)
		return NULL;
	atomic_inc(&unfreed);
	fsnotify_init_mark(&watch->mark, group);
	watch->mark.mask = FS_OPEN | FS_MODIFY;
	if (fsnotify_add_inode_mark(&watch->mark, inode, 0)) {
		fsnotify_put_mark(&watch->mark);
		return NULL;
	}
	watch->inode = inode;
	list_add(&watch->node, &watches);
	return watch;
}

static struct up_writer_watch *watch_find(const struct inode *inode)
{
	struct up_writer_watch *watch;

	lockdep_assert_held(&watches_mutex);
	/* Deleting a file detaches its mark, and the inode's address may be used again. */
	list_for_each_entry(watch, &watches, node)
		if (watch->inode == inode &&
		    (READ_ONCE(watch->mark.flags) & FSNOTIFY_MARK_FLAG_ATTACHED))
			return watch;
	return NULL;
}

struct up_writer_watch *up_writer_watch(struct inode *inode)
{
	struct up_writer_watch *watch;

	mutex_lock(&watches_mutex);
	watch = watch_find(inode) ?: watch_create(inode);
	if (watch)
		watch->users++;
	mutex_unlock(&watches_mutex);
	return watch;
}

void up_writer_unwatch(struct up_writer_watch *watch)
{
	bool last;

	if (!watch)
		return;
	mutex_lock(&watches_mutex);
	last = !--watch->users;
	if (last) {
		list_del(&watch->node);
		fsnotify_destroy_mark(&watch->mark, group);
	}
	mutex_unlock(&watches_mutex);
	/* This may put the inode, which takes locks that are held around a page fault. */
	if (last)
		fsnotify_put_mark(&watch->mark);
}

int __init up_writer_init(void)
{
	group = fsnotify_alloc_group(&ops, 0);
	return PTR_ERR_OR_ZERO(group);
}

void up_writer_exit(void)
{
	/* A fanotify permission event holds the marks of its file until it is answered. */
	wait_var_event(&unfreed, !atomic_read(&unfreed));
	fsnotify_wait_marks_destroyed();
	fsnotify_put_group(group);
}
