/* SPDX-License-Identifier: GPL-2.0 */
/* Who may use what an administrator has loaded. */
#ifndef UP_CORE_GRANTS_H
#define UP_CORE_GRANTS_H

#include "../uapi/underpass.h"

static inline bool up_grants_empty(const struct up_grants *grants)
{
	return !grants->user_count && !grants->group_count;
}

bool up_grants_valid(const struct up_grants *grants);

/* Whether the current task is named, by its effective user or a group, or is an administrator. */
bool up_grants_allow(const struct up_grants *grants);

/* Whether @grants name everyone whom @others do. */
bool up_grants_cover(const struct up_grants *grants, const struct up_grants *others);

/* Applies @change. After an error, @grants may have a part of it. */
int up_grants_change(struct up_grants *grants, const struct up_regrant *change);

#endif
