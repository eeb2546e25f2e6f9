// SPDX-License-Identifier: GPL-2.0
#include <linux/capability.h>
#include <linux/cred.h>
#include <linux/string.h>

#include "grants.h"

static bool list_valid(const u32 *ids, u32 count)
{
	return count <= UP_MAX_GRANTS &&
	       !memchr_inv(ids + count, 0, (UP_MAX_GRANTS - count) * sizeof(*ids));
}

bool up_grants_valid(const struct up_grants *grants)
{
	return list_valid(grants->users, grants->user_count) &&
	       list_valid(grants->groups, grants->group_count);
}

bool up_grants_allow(const struct up_grants *grants)
{
	u32 i;

	for (i = 0; i < grants->user_count; i++)
		if (uid_eq(current_euid(), KUIDT_INIT(grants->users[i])))
			return true;
	for (i = 0; i < grants->group_count; i++)
		if (in_egroup_p(KGIDT_INIT(grants->groups[i])))
			return true;
	return capable(CAP_SYS_ADMIN);
}
