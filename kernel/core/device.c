// SPDX-License-Identifier: GPL-2.0
/* /dev/underpass: checks who asks, and hands each request on. */
#include <linux/capability.h>
#include <linux/miscdevice.h>
#include <linux/module.h>

#include "../anycall/anycall.h"
#include "../bypass/bypass.h"
#include "../safecall/safecall.h"
#include "device.h"
#include "features.h"
#include "lease.h"

static long device_ioctl(struct file *file, unsigned int cmd, unsigned long arg)
{
	void __user *user = (void __user *)arg;

	/* A descriptor that leaked to the program must be of no use to it. */
	if (!capable(CAP_SYS_ADMIN))
		return -EPERM;
	if (_IOC_NR(cmd) >= _IOC_NR(UP_IOC_SAFE_LOAD))
		return up_features & UP_SAFECALL ? up_safe_control(cmd, user) : -ENOPKG;
	if (cmd == UP_IOC_ANYCALL_LOAD || cmd == UP_IOC_ANYCALL_UNLOAD ||
	    cmd == UP_IOC_ANYCALL_GRANT)
		return up_features & UP_ANYCALL ? up_anycall_control(cmd, user) : -ENOPKG;
	if (!(up_features & UP_BYPASS) && cmd != UP_IOC_INFO)
		return -ENOPKG;
	if (cmd == UP_IOC_LEASE)
		return up_lease_create(file->private_data);
	return up_bypass_control(file->private_data, cmd, user);
}

static ssize_t device_read(struct file *file, char __user *buffer, size_t size, loff_t *position)
{
	if (!capable(CAP_SYS_ADMIN))
		return -EPERM;
	return up_event_read(file->private_data, buffer, size, file->f_flags & O_NONBLOCK);
}

static __poll_t device_poll(struct file *file, poll_table *table)
{
	struct up_session *session = file->private_data;

	poll_wait(file, &session->event_wait, table);
	if (READ_ONCE(session->closed))
		return EPOLLHUP;
	return (READ_ONCE(session->event_count) ? EPOLLIN | EPOLLRDNORM : 0) |
	       (READ_ONCE(session->thread_count) ? 0 : EPOLLPRI);
}

static int device_open(struct inode *inode, struct file *file)
{
	if (!capable(CAP_SYS_ADMIN))
		return -EPERM;
	file->private_data = up_session_create();
	return file->private_data ? stream_open(inode, file) : -ENOMEM;
}

static int device_release(struct inode *inode, struct file *file)
{
	up_session_close(file->private_data);
	return 0;
}

static const struct file_operations operations = {
	.owner		= THIS_MODULE,
	.open		= device_open,
	.release	= device_release,
	.read		= device_read,
	.poll		= device_poll,
	.unlocked_ioctl	= device_ioctl,
};

static struct miscdevice device = {
	.minor	= MISC_DYNAMIC_MINOR,
	.name	= "underpass",
	.mode	= 0600,
	.fops	= &operations,
};

int __init up_device_init(void)
{
	return misc_register(&device);
}

void up_device_exit(void)
{
	misc_deregister(&device);
}
