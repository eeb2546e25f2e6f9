// SPDX-License-Identifier: GPL-2.0
/*
 * A second descriptor for a session, which stops it when it is closed. The
 * session's own cannot be closed while a thread is stuck in a request on it,
 * as one is that reads code from a file system that has stopped answering.
 */
#include <linux/anon_inodes.h>
#include <linux/module.h>

#include "../bypass/bypass.h"
#include "lease.h"

static int lease_release(struct inode *inode, struct file *file)
{
	up_session_close(file->private_data);
	return 0;
}

static const struct file_operations operations = {
	.owner		= THIS_MODULE,
	.release	= lease_release,
};

int up_lease_create(struct up_session *session)
{
	int fd;

	refcount_inc(&session->refs);
	fd = anon_inode_getfd("[underpass-lease]", &operations, session, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		up_session_put(session);
	return fd;
}
