/* SPDX-License-Identifier: GPL-2.0 */
/* Who may use what an administrator has loaded. */
#ifndef UP_CORE_GRANTS_H
#define UP_CORE_GRANTS_H

#include "../uapi/underpass.h"

bool up_grants_valid(const struct up_grants *grants);

/* Whether the current task is named, by its effective user or a group, or is an administrator. */
bool up_grants_allow(const struct up_grants *grants);

#endif
