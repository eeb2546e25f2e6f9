/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/*
 * libunderpass-memcached.so takes the place of libmemcached's requests. One whose key belongs to the
 * server UP_SAFE_DEVICE goes to the safe cache, and any other to the real library.
 */
#ifndef UNDERPASS_MEMCACHED_CACHE_H
#define UNDERPASS_MEMCACHED_CACHE_H

#include <dlfcn.h>
#include <libmemcached-1.0/memcached.h>

#include "../kv.h"

#pragma GCC visibility push(hidden)

/* The real library's function of this name. */
#define REAL(name)                                                          \
	({                                                                  \
		static __typeof__(name) *_Atomic real_;                     \
		real_ ?: (real_ = (__typeof__(name) *)dlsym(RTLD_NEXT, #name)); \
	})

/* A key as the cache has it: with the handle's prefix. */
struct key {
	size_t size, prefix_size;
	char bytes[KV_MAX_KEY];
};

enum operation { FETCH, STORE, DELETE, TOUCH, FLUSH };

/* cache.c */
bool is_cache(const memcached_st *handle, uint32_t server);
/* Whether the request is the cache's. A malformed key is left to the real library to refuse. */
bool route(memcached_st *handle, const char *group, size_t group_size, const char *name, size_t size,
	   struct key *key);
/* These give a result of the cache's. A flush has no key. */
long ask(enum operation operation, const struct key *key, uint32_t flags, void *value, size_t size,
	 struct kv_details *details);
/* Leaves a value of the handle's allocator, with a null after it and `spare` bytes more. */
long fetch_whole(memcached_st *handle, const struct key *key, size_t spare, char **value,
		 struct kv_details *details);
void free_value(memcached_st *handle, char *value);
uint32_t expiry_of(time_t expiration);
memcached_return_t status_of(long result);

#pragma GCC visibility pop

#endif
