/* SPDX-License-Identifier: GPL-2.0 */
#ifndef UP_CORE_LOCKDOWN_H
#define UP_CORE_LOCKDOWN_H

#include <linux/types.h>

const char *up_lockdown_objects_to_code(void);
bool up_lockdown_objects_to_traces(void);

#endif
