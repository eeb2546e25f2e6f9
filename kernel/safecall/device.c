// SPDX-License-Identifier: GPL-2.0
/* The callers' device, which can install nothing, and the administrator's requests. */
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/uaccess.h>

#include "safecall.h"

static long find(struct up_safe_find __user *user)
{
	struct up_safe_find request;
	int err;

	if (copy_from_user(&request, user, sizeof(request)))
		return -EFAULT;
	if (request.version != UP_SAFE_VERSION)
		return -EPROTO;
	err = up_safe_find(request.library, request.entry, &request.address);
	if (err)
		return err;
	request.flags = up_safe_native ? UP_SAFE_NATIVE : 0;
	return copy_to_user(user, &request, sizeof(request)) ? -EFAULT : 0;
}

static long device_ioctl(struct file *file, unsigned int cmd, unsigned long arg)
{
	if (cmd != UP_IOC_SAFE_CALL)
		return cmd == UP_IOC_SAFE_FIND ? find((void __user *)arg) : -ENOTTY;
	return up_safe_gate();
}

const struct file_operations up_safe_operations = {
	.owner		= THIS_MODULE,
	.unlocked_ioctl	= device_ioctl,
};

static struct miscdevice device = {
	.minor	= MISC_DYNAMIC_MINOR,
	.name	= "underpass-safecall",
	.mode	= 0666,
	.fops	= &up_safe_operations,
};

/* For /dev/underpass, which has checked the caller. */
long up_safe_control(unsigned int cmd, void __user *user)
{
	union {
		struct up_safe_install install;
		struct up_regrant change;
		struct up_safe_unload unload;
		struct up_safe_status status;
		struct up_safe_instance instance;
	} request;
	int err;

	if (_IOC_TYPE(cmd) != UP_IOC_MAGIC || _IOC_NR(cmd) > _IOC_NR(UP_IOC_SAFE_INSTALL) ||
	    _IOC_SIZE(cmd) > sizeof(request))
		return -ENOTTY;
	/* A struct up_safe_load is the start of a struct up_safe_install that has no layout. */
	memset(&request, 0, sizeof(request));
	if (copy_from_user(&request, user, _IOC_SIZE(cmd)))
		return -EFAULT;
	switch (cmd) {
	case UP_IOC_SAFE_UNLOAD:
		return up_safe_unload(request.unload.name);
	case UP_IOC_SAFE_STATUS:
		err = up_safe_status(&request.status);
		if (err)
			return err;
		break;
	case UP_IOC_SAFE_INSTANCE:
		err = up_safe_identify(&request.instance);
		break;
	case UP_IOC_SAFE_GRANT:
		return up_safe_regrant(&request.change);
	case UP_IOC_SAFE_REPLACE:
		request.install.mode = UP_SAFE_ANEW;
		fallthrough;
	case UP_IOC_SAFE_LOAD:
	case UP_IOC_SAFE_INSTALL:
		/* Only a refusal has something to say. */
		err = up_safe_install(&request.install);
		if (!err)
			return 0;
		break;
	default:
		return -ENOTTY;
	}
	return copy_to_user(user, &request, _IOC_SIZE(cmd)) ? -EFAULT : err;
}

int __init up_safe_device_init(void)
{
	return misc_register(&device);
}

void up_safe_device_exit(void)
{
	misc_deregister(&device);
}
