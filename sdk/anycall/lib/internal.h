/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* What the library's files share. */
#ifndef ANYCALL_INTERNAL_H
#define ANYCALL_INTERNAL_H

#include <anycall.h>
#include <underpass.h>

struct anycall {
	int fd;
	struct up_anycall_program description;
};

/* Each returns -1 for a failure. */
int anycall_fail(int error, const char *format, ...) __attribute__((format(printf, 2, 3)));
int anycall_set_name(struct up_anycall_name *to, const char *name);

#endif
