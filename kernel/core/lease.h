/* SPDX-License-Identifier: GPL-2.0 */
#ifndef UP_CORE_LEASE_H
#define UP_CORE_LEASE_H

struct up_session;

int up_lease_create(struct up_session *session);

#endif
