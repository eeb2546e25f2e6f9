// SPDX-License-Identifier: MIT OR Apache-2.0
/* Which requests are the cache's, and the link to it. */
#include <ctype.h>
#include <stdatomic.h>
#include <time.h>

#include "cache.h"
#include "kv_stubs.h"

/* memcached takes a longer expiration for a date. */
#define MAX_RELATIVE_SECONDS (30 * 24 * 3600)
#define USUAL_VALUE_SIZE 1024

/* A link that has been replaced is never freed, since another thread may be in a call through it. */
static struct kv_library *_Atomic current;

bool is_cache(const memcached_st *handle, uint32_t server)
{
	const memcached_instance_st *instance = memcached_server_instance_by_position(handle, server);

	return !strcmp(memcached_server_name(instance), UP_SAFE_DEVICE);
}

bool route(memcached_st *handle, const char *group, size_t group_size, const char *name, size_t size,
	   struct key *key)
{
	uint32_t servers = handle ? memcached_server_count(handle) : 0;
	const char *prefix = "";

	if (!servers || !name || !size)
		return false;
	if (!group || !group_size) {
		group = name;
		group_size = size;
	}
	if (!is_cache(handle, servers > 1 ? memcached_generate_hash(handle, group, group_size) : 0))
		return false;
	if (handle->_namespace)
		prefix = memcached_callback_get(handle, MEMCACHED_CALLBACK_NAMESPACE, NULL);
	key->prefix_size = strlen(prefix);
	key->size = key->prefix_size + size;
	if (size > KV_MAX_KEY || key->size > KV_MAX_KEY)
		return false;
	for (size_t i = 0; handle->flags.verify_key && !handle->flags.binary_protocol && i < size; i++)
		if (!isgraph((unsigned char)name[i]))
			return false;
	memcpy(mempcpy(key->bytes, prefix, key->prefix_size), name, size);
	return true;
}

static struct kv_library *link_anew(struct kv_library *stale)
{
	struct kv_library *fresh = malloc(sizeof(*fresh));

	if (fresh && !kv_open(fresh, NULL)) {
		if (atomic_compare_exchange_strong(&current, &stale, fresh))
			return fresh;
		kv_close(fresh);
	}
	free(fresh);
	return current;
}

static long call(struct kv_library *kv, enum operation operation, const struct kv_request *request,
		 struct kv_details *details)
{
	if (!kv)
		return -ENOENT;
	switch (operation) {
	case FETCH:
		return kv_fetch(kv, request, details);
	case STORE:
		return kv_store(kv, request, details);
	case DELETE:
		return kv_delete(kv, request);
	case TOUCH:
		return kv_touch(kv, request, details->expiry);
	default:
		return kv_flush(kv, details->expiry);
	}
}

long ask(enum operation operation, const struct key *key, uint32_t flags, void *value, size_t size,
	 struct kv_details *details)
{
	struct kv_request request = { KV_SELF, flags, key ? key->bytes : NULL, key ? key->size : 0,
				      value, size };
	struct kv_library *kv = current;
	long result = call(kv, operation, &request, details);

	/* The library has been loaded anew, or the program has closed all its descriptors. */
	if (result == -ENOENT || result == -EBADF || result == -ENOTTY)
		result = call(link_anew(kv), operation, &request, details);
	return result;
}

void free_value(memcached_st *handle, char *value)
{
	handle->allocators.free(handle, value, handle->allocators.context);
}

long fetch_whole(memcached_st *handle, const struct key *key, size_t spare, char **value,
		 struct kv_details *details)
{
	char usual[USUAL_VALUE_SIZE];
	long size = ask(FETCH, key, 0, usual, sizeof(usual), details), room;

	/* A larger value is fetched again, and may have grown by then. */
	while ((room = size) >= 0) {
		*value = handle->allocators.malloc(handle, room + spare + 1, handle->allocators.context);
		if (!*value)
			return -ENOMEM;
		if (room <= USUAL_VALUE_SIZE)
			memcpy(*value, usual, size);
		else
			size = ask(FETCH, key, 0, *value, room, details);
		if (size >= 0 && size <= room) {
			(*value)[size] = 0;
			return size;
		}
		free_value(handle, *value);
	}
	*value = NULL;
	return size;
}

uint32_t expiry_of(time_t expiration)
{
	if (expiration <= 0)
		return expiration < 0;
	return expiration <= MAX_RELATIVE_SECONDS ? time(NULL) + expiration : expiration;
}

memcached_return_t status_of(long result)
{
	switch (result < 0 ? -result : 0) {
	case 0:
		return MEMCACHED_SUCCESS;
	case ENODATA:
		return MEMCACHED_NOTFOUND;
	case EEXIST:
		return MEMCACHED_DATA_EXISTS;
	case E2BIG:
		return MEMCACHED_E2BIG;
	case EDQUOT:
	case ENOSPC:
		return MEMCACHED_SERVER_MEMORY_ALLOCATION_FAILURE;
	case ENOMEM:
		return MEMCACHED_MEMORY_ALLOCATION_FAILURE;
	case EACCES:
		return MEMCACHED_AUTH_FAILURE;
	case ENOENT:
		return MEMCACHED_CONNECTION_FAILURE;
	default:
		return MEMCACHED_SERVER_ERROR;
	}
}
