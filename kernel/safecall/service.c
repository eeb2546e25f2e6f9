// SPDX-License-Identifier: GPL-2.0
/* What safe code can ask of the module. Its own addresses are trusted, and its caller's are not. */
#include <linux/ktime.h>
#include <linux/random.h>
#include <linux/uaccess.h>

#include "safecall.h"

/* No signal ends this, since whoever holds the lock cannot be stopped by one either. */
static long wait_while(struct up_safe_library *library, const u32 *word, u32 value)
{
	wait_event(library->sleepers, READ_ONCE(*word) != value || READ_ONCE(library->broken));
	return READ_ONCE(library->broken) ? -ENOTRECOVERABLE : 0;
}

long up_safe_service(u32 service, unsigned long a, unsigned long b, unsigned long c,
		     struct up_safe_call *call)
{
	switch (service) {
	case UP_SAFE_USER:
		return __kuid_val(current_euid());
	case UP_SAFE_GROUP:
		return __kgid_val(current_egid());
	case UP_SAFE_PROCESS:
		return current->tgid;
	case UP_SAFE_IN_GROUP:
		return in_egroup_p(KGIDT_INIT(a));
	case UP_SAFE_READ:
		if (c > UP_SAFE_MAX_COPY || copy_from_user((void *)a, (void __user *)b, c))
			return -EFAULT;
		return 0;
	case UP_SAFE_WRITE:
		if (c > UP_SAFE_MAX_COPY || copy_to_user((void __user *)a, (void *)b, c))
			return -EFAULT;
		return 0;
	case UP_SAFE_WAIT:
		return wait_while(call->library, (u32 *)a, b);
	case UP_SAFE_WAKE:
		wake_up_all(&call->library->sleepers);
		return 0;
	case UP_SAFE_FIND:
		return up_safe_find((char *)a, (char *)b, (u64 *)c);
	case UP_SAFE_CALL:
		return up_safe_call_nested(call, a, (unsigned long *)b);
	case UP_SAFE_SYSCALL:
		return up_safe_syscall(call, a, (unsigned long *)b);
	case UP_SAFE_CLOCK:
		return a ? ktime_get_boottime_ns() : ktime_get_real_ns();
	case UP_SAFE_RANDOM:
		if (b > UP_SAFE_MAX_RANDOM)
			return -EINVAL;
		if (!rng_is_initialized())
			return -EAGAIN;
		get_random_bytes((void *)a, b);
		return 0;
	default:
		return -ENOSYS;
	}
}
