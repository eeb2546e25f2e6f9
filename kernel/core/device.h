/* SPDX-License-Identifier: GPL-2.0 */
#ifndef UP_CORE_DEVICE_H
#define UP_CORE_DEVICE_H

int up_device_init(void);
void up_device_exit(void);

#endif
