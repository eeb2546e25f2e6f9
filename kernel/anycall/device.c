// SPDX-License-Identifier: GPL-2.0
/* /dev/underpass-anycall, which is everyone's, and anycall's requests on /dev/underpass. */
#include <linux/cred.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "run.h"

/* A bound file rests on the grant of whoever bound it, also after it has been passed on. */
struct handle {
	struct up_binding binding;
	const struct cred *binder;	/* held */
};

static struct handle *handle_of(struct up_binding *binding)
{
	return container_of(binding, struct handle, binding);
}

static void free_handle(struct handle *handle)
{
	put_cred(handle->binder);
	kfree(handle);
}

static long load(struct up_anycall_load __user *user)
{
	struct up_anycall_load request;
	int err;

	if (copy_from_user(&request, user, sizeof(request)))
		return -EFAULT;
	memset(request.reason, 0, sizeof(request.reason));
	err = up_program_load(&request);
	if (err == -ENOEXEC && copy_to_user(user->reason, request.reason, sizeof(request.reason)))
		return -EFAULT;
	return err;
}

static long regrant(const struct up_regrant __user *user)
{
	struct up_regrant change;

	if (copy_from_user(&change, user, sizeof(change)))
		return -EFAULT;
	return up_program_regrant(&change);
}

/* The caller has checked for CAP_SYS_ADMIN. */
long up_anycall_control(unsigned int cmd, void __user *user)
{
	struct up_anycall_name name;

	if (cmd == UP_IOC_ANYCALL_LOAD)
		return load(user);
	if (cmd == UP_IOC_ANYCALL_GRANT)
		return regrant(user);
	if (copy_from_user(&name, user, sizeof(name)))
		return -EFAULT;
	return up_program_unload(&name);
}

static noinline long report_status(struct up_anycall_status __user *user)
{
	struct up_anycall_status status = { .version = UP_ANYCALL_VERSION };

	strscpy(status.reason, up_btf_objection() ?: "", sizeof(status.reason));
	return copy_to_user(user, &status, sizeof(status)) ? -EFAULT : 0;
}

/* If this succeeds, @file has taken over the reference. */
static int bind(struct file *file, const struct up_binding *contents)
{
	struct handle *handle = kmalloc(sizeof(*handle), GFP_KERNEL_ACCOUNT);

	if (!handle)
		return -ENOMEM;
	handle->binding = *contents;
	handle->binder = get_current_cred();
	if (!cmpxchg(&file->private_data, NULL, &handle->binding))
		return 0;
	free_handle(handle);
	return -EISCONN;
}

/* Binds @file to the program of the given name, or with no file looks at the next one. */
static noinline long look_up(struct file *file, struct up_anycall_program __user *user)
{
	struct up_anycall_program description;
	struct up_anycall_name name;
	struct up_binding found;
	int err = 0;

	if (copy_from_user(&name, &user->name, sizeof(name)))
		return -EFAULT;
	found.program = file ? up_program_find(&name, &found.revocations) : up_program_next(&name);
	if (IS_ERR(found.program))
		return PTR_ERR(found.program);
	up_program_describe(found.program, &description);
	if (copy_to_user(user, &description, sizeof(description)))
		err = -EFAULT;
	else if (file)
		err = bind(file, &found);
	if (err || !file)
		up_program_put(found.program);
	return err;
}

/* A grant has been taken away since @binding was last checked, and it may have been this one. */
static noinline long check_and_run(struct file *file, struct up_binding *binding, void __user *user)
{
	struct up_listing *listing = &binding->program->listing;
	/* The count rises after the grants have changed, so these are at least as new as it says. */
	unsigned long revocations = smp_load_acquire(&listing->revocations);
	const struct cred *own = override_creds(handle_of(binding)->binder);
	bool allowed = up_listing_allows(listing);

	revert_creds(own);
	if (!allowed)
		return -EACCES;
	WRITE_ONCE(binding->revocations, revocations);
	return up_run_program(file, binding->program, user);
}

static long run(struct file *file, void __user *user)
{
	struct up_binding *binding = READ_ONCE(file->private_data);
	struct up_program *program;

	if (!binding)
		return -ENOTCONN;
	program = binding->program;
	if (!READ_ONCE(program->listing.listed))
		return -ESTALE;
	if (unlikely(READ_ONCE(binding->revocations) != READ_ONCE(program->listing.revocations)))
		return check_and_run(file, binding, user);
	return up_run_program(file, program, user);
}

static long device_ioctl(struct file *file, unsigned int cmd, unsigned long arg)
{
	void __user *user = (void __user *)arg;

	switch (cmd) {
	case UP_IOC_ANYCALL_RUN:
		return run(file, user);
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
	struct up_binding *binding = file->private_data;

	if (binding) {
		up_program_put(binding->program);
		free_handle(handle_of(binding));
	}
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
	up_program_unload_all();
	up_run_exit();
}
