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

/* Returns @count if @id is not there. */
static u32 position(const u32 *ids, u32 count, u32 id)
{
	u32 at = 0;

	while (at < count && ids[at] != id)
		at++;
	return at;
}

static bool list_covers(const u32 *ids, u32 count, const u32 *others, u32 other_count)
{
	while (other_count--)
		if (position(ids, count, others[other_count]) == count)
			return false;
	return true;
}

bool up_grants_cover(const struct up_grants *grants, const struct up_grants *others)
{
	return list_covers(grants->users, grants->user_count, others->users, others->user_count) &&
	       list_covers(grants->groups, grants->group_count, others->groups,
			   others->group_count);
}

static int list_add_all(u32 *ids, u32 *count, const u32 *others, u32 other_count)
{
	u32 i;

	for (i = 0; i < other_count; i++) {
		if (position(ids, *count, others[i]) < *count)
			continue;
		if (*count == UP_MAX_GRANTS)
			return -E2BIG;
		ids[(*count)++] = others[i];
	}
	return 0;
}

static void list_remove_all(u32 *ids, u32 *count, const u32 *others, u32 other_count)
{
	u32 i, kept = 0;

	for (i = 0; i < *count; i++)
		if (position(others, other_count, ids[i]) == other_count)
			ids[kept++] = ids[i];
	memset(ids + kept, 0, (*count - kept) * sizeof(*ids));
	*count = kept;
}

int up_grants_change(struct up_grants *grants, const struct up_regrant *change)
{
	const struct up_grants *named = &change->grants;

	if (change->reserved || !up_grants_valid(named))
		return -EINVAL;
	switch (change->how) {
	case UP_GRANTS_SET:
		*grants = *named;
		return 0;
	case UP_GRANTS_ADD:
		return list_add_all(grants->users, &grants->user_count, named->users,
				    named->user_count) ?:
		       list_add_all(grants->groups, &grants->group_count, named->groups,
				    named->group_count);
	case UP_GRANTS_REMOVE:
		if (!up_grants_cover(grants, named))
			return -ENODATA;
		list_remove_all(grants->users, &grants->user_count, named->users,
				named->user_count);
		list_remove_all(grants->groups, &grants->group_count, named->groups,
				named->group_count);
		return 0;
	default:
		return -EINVAL;
	}
}
