/* What the cache's tests share. */
#pragma once

#include "../../sdk/safecall/kv/kv.h"
#include "harness.h"
#include "kv_stubs.h"

static struct kv_library kv;

#define REQUEST(owner, flags, key, value, size) \
	(&(struct kv_request){ owner, flags, key, strlen(key), (void *)(value), size })

static inline void become(uid_t user)
{
	check(seteuid(0) == 0 && seteuid(user) == 0);
}
