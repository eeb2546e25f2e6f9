/* SPDX-License-Identifier: GPL-2.0 */
#ifndef UP_LAYOUT_H
#define UP_LAYOUT_H

long up_offset_of(const char *structure, const char *name);

#endif
