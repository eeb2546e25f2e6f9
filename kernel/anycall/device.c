// SPDX-License-Identifier: GPL-2.0
/* /dev/underpass-anycall, which is everyone's, and anycall's requests on /dev/underpass. */
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/uaccess.h>

#include "run.h"

static long load(struct up_anycall_load __user *user)
{
	struct up_anycall_load request;
	int err;

	if (copy_from_user(&request, user, sizeof(request)))
		return -EFAULT;
	memset(request.reason, 0, sizeof(request.reason));
	err = up_registry_load(&request);
	if (err == -ENOEXEC && copy_to_user(user->reason, request.reason, sizeof(request.reason)))
		return -EFAULT;
	return err;
}

/* The caller has checked for CAP_SYS_ADMIN. */
long up_anycall_control(unsigned int cmd, void __user *user)
{
	struct up_anycall_name name;

	if (cmd == UP_IOC_ANYCALL_LOAD)
		return load(user);
	if (copy_from_user(&name, user, sizeof(name)))
		return -EFAULT;
	return up_registry_unload(&name);
}

static noinline long report_status(struct up_anycall_status __user *user)
{
	struct up_anycall_status status = { .version = UP_ANYCALL_VERSION };

	strscpy(status.reason, up_btf_objection() ?: "", sizeof(status.reason));
	return copy_to_user(user, &status, sizeof(status)) ? -EFAULT : 0;
}

/* Binds @file to the program of the given name, or with no file looks at the next one. */
static noinline long look_up(struct file *file, struct up_anycall_program __user *user)
{
	struct up_anycall_program description;
	struct up_anycall_name name;
	struct up_program *program;
	int err = 0;

	if (copy_from_user(&name, &user->name, sizeof(name)))
		return -EFAULT;
	program = file ? up_registry_find(&name) : up_registry_next(&name);
	if (IS_ERR(program))
		return PTR_ERR(program);
	up_program_describe(program, &description);
	if (copy_to_user(user, &description, sizeof(description)))
		err = -EFAULT;
	else if (file && cmpxchg(&file->private_data, NULL, program))
		err = -EISCONN;
	if (err || !file)
		up_program_put(program);
	return err;
}

static long device_ioctl(struct file *file, unsigned int cmd, unsigned long arg)
{
	struct up_program *program = READ_ONCE(file->private_data);
	void __user *user = (void __user *)arg;

	switch (cmd) {
	case UP_IOC_ANYCALL_RUN:
		if (!program)
			return -ENOTCONN;
		return list_empty(&program->link) ? -ESTALE : up_run_program(file, program, user);
	case UP_IOC_ANYCALL_BIND:
		return look_up(file, user);
	case UP_IOC_ANYCALL_NEXT:
		return look_up(NULL, user);
	case UP_IOC_ANYCALL_STATUS:
		return report_status(user);
	default:
		return -ENOTTY;
	}
}

static int device_open(struct inode *inode, struct file *file)
{
	file->private_data = NULL;
	return stream_open(inode, file);
}

static int device_release(struct inode *inode, struct file *file)
{
	if (file->private_data)
		up_program_put(file->private_data);
	return 0;
}

/* There is no compat_ioctl: a program makes 64-bit calls, so its caller must have made one. */
static const struct file_operations operations = {
	.owner		= THIS_MODULE,
	.open		= device_open,
	.release	= device_release,
	.unlocked_ioctl	= device_ioctl,
};

static struct miscdevice device = {
	.minor	= MISC_DYNAMIC_MINOR,
	.name	= "underpass-anycall",
	.mode	= 0666,
	.fops	= &operations,
};

int __init up_anycall_init(void)
{
	int err;

	up_inner_init();
	up_btf_init();
	err = up_run_init();
	if (err)
		return err;
	err = misc_register(&device);
	if (err)
		up_run_exit();
	return err;
}

void up_anycall_exit(void)
{
	misc_deregister(&device);
	up_registry_empty();
	up_run_exit();
}
