/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/*
 * A key-value cache that processes share. Each user has a space of keys and a quota, and may open
 * that space to others. Root sets the quotas, and has no other right to a space.
 *
 * Each operation is atomic. They fail with:
 *
 *	-ENODATA	no such key
 *	-EEXIST		the key exists, or has another version, and the request forbade that
 *	-EPERM		the owner has not given the caller that right
 *	-EDQUOT		the owner's quota is used up
 *	-ENOSPC		the cache, its table of users or the owner's list of guests is full
 *	-E2BIG		the key or the value is too long
 *	-EINVAL, -EFAULT
 */
#ifndef UNDERPASS_KV_H
#define UNDERPASS_KV_H

#include <stdint.h>

#define KV_MAX_KEY 250
#define KV_MAX_VALUE (1024 * 1024)
#define KV_MAX_USERS 1024
#define KV_MAX_GUESTS 16
#define KV_DEFAULT_QUOTA (4 * 1024 * 1024)
/* A key and its value are charged in units of this many bytes. */
#define KV_CHUNK 256

/* In place of a user: the caller. */
#define KV_SELF UINT32_MAX

enum { KV_READ = 1, KV_WRITE = 2 };

/* For set: drop the owner's least recently used keys rather than fail for lack of room. */
#define KV_EVICT 1
/* For store, beside that: three conditions, and one for a value that is derived from the old. */
#define KV_IF_ABSENT 2
#define KV_IF_PRESENT 4
#define KV_IF_VERSION 8
#define KV_KEEP_EXPIRY 16

struct kv_request {
	uint32_t owner, flags;
	const void *key;
	uint64_t key_size;
	void *value;
	uint64_t value_size; /* for get, the room there */
};

/* What fetch and store carry beside the value. */
struct kv_details {
	uint64_t version; /* never 0, and new at each store */
	uint32_t tag; /* the user's own, such as memcached's flags */
	uint32_t expiry; /* the second since 1970 from which the key is gone, or 0 */
};

struct kv_usage {
	uint64_t keys, bytes, quota;
};

#endif
