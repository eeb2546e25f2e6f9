// SPDX-License-Identifier: GPL-2.0
/* Finds seccomp's cache of verdicts. */
#include <linux/cache.h>
#include <linux/init.h>

#include "filter.h"
#include "layout.h"

unsigned long up_filter_cache __ro_after_init;

/* Without the cache, every call goes through seccomp. */
void __init up_filter_init(void)
{
	long cache = up_offset_of("seccomp_filter", "cache");
	long bitmap = up_offset_of("action_cache", "allow_native");

	if (cache > 0 && bitmap >= 0)
		up_filter_cache = cache + bitmap;
}
