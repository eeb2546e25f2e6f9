// SPDX-License-Identifier: GPL-2.0
/* /dev/underpass: copies each request in and out, and hands it on. */
#include <linux/capability.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/uaccess.h>

#include "../anycall/anycall.h"
#include "../bypass/bypass.h"
#include "../safecall/safecall.h"
#include "device.h"

union request {
	struct up_info info;
	struct up_config config;
	struct up_read read;
	struct up_install install;
	struct up_decide decide;
	struct up_site_counts site;
	struct up_totals totals;
	struct up_cgroup cgroup;
	u32 process;
	s32 pidfd;
};

/* The requests whose first field names a process. */
static int process_request(struct up_session *session, unsigned int cmd, union request *request)
{
	struct up_process *process = up_process_find(session, request->process);
	int err;

	if (!process)
		return -ESRCH;
	switch (cmd) {
	case UP_IOC_READ:
		err = up_code_read(process, &request->read);
		break;
	case UP_IOC_INSTALL:
		err = up_trace_install(process, &request->install);
		break;
	case UP_IOC_DECIDE:
		err = up_site_decide(process, &request->decide);
		break;
	case UP_IOC_SITE:
		err = up_site_report(process, &request->site);
		break;
	default:
		err = up_process_forget(process);
	}
	up_process_put(process);
	return err;
}

static int dispatch(struct up_session *session, unsigned int cmd, union request *request)
{
	switch (cmd) {
	case UP_IOC_INFO:
		request->info.version = UP_ABI_VERSION;
		request->info.off = up_session_is_off();
		up_arena_describe(&request->info);
		return 0;
	case UP_IOC_CONFIGURE:
		return up_session_configure(session, &request->config);
	case UP_IOC_ENROL:
		return up_thread_enrol(session);
	case UP_IOC_ATTACH:
		return up_attach_process(session, request->pidfd);
	case UP_IOC_WATCH:
		return up_cgroup_watch(session, &request->cgroup);
	case UP_IOC_OFF:
	case UP_IOC_ON:
		up_session_switch(cmd == UP_IOC_ON);
		return 0;
	case UP_IOC_TOTALS:
		up_session_total(session, &request->totals);
		return 0;
	case UP_IOC_READ:
	case UP_IOC_INSTALL:
	case UP_IOC_DECIDE:
	case UP_IOC_SITE:
	case UP_IOC_FORGET:
		return process_request(session, cmd, request);
	default:
		return -ENOTTY;
	}
}

static long device_ioctl(struct file *file, unsigned int cmd, unsigned long arg)
{
	void __user *user = (void __user *)arg;
	size_t size = _IOC_SIZE(cmd);
	union request request;
	int err;

	/* A descriptor that leaked to the program must be of no use to it. */
	if (!capable(CAP_SYS_ADMIN))
		return -EPERM;
	if (_IOC_NR(cmd) >= _IOC_NR(UP_IOC_SAFE_LOAD))
		return up_safe_control(cmd, user);
	if (cmd == UP_IOC_ANYCALL_LOAD || cmd == UP_IOC_ANYCALL_UNLOAD)
		return up_anycall_control(cmd, user);
	if (_IOC_TYPE(cmd) != UP_IOC_MAGIC || size > sizeof(request))
		return -ENOTTY;
	memset(&request, 0, sizeof(request));
	if ((cmd & IOC_IN) && copy_from_user(&request, user, size))
		return -EFAULT;
	err = dispatch(file->private_data, cmd, &request);
	/* A refused trace comes back too, for its reason. */
	if ((cmd & IOC_OUT) && (!err || cmd == UP_IOC_INSTALL) &&
	    copy_to_user(user, &request, size))
		return -EFAULT;
	return err;
}

static ssize_t device_read(struct file *file, char __user *buffer, size_t size, loff_t *position)
{
	if (!capable(CAP_SYS_ADMIN))
		return -EPERM;
	if (size < sizeof(struct up_event))
		return -EINVAL;
	return up_event_read(file->private_data, buffer, file->f_flags & O_NONBLOCK);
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
