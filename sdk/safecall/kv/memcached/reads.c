// SPDX-License-Identifier: MIT OR Apache-2.0
/* get, and multi-get. The cache's results come first, and then those of the other servers. */
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "cache.h"

/* The keys of a handle's multi-get that have yet to be fetched. */
struct pending {
	struct pending *next;
	memcached_st *handle;
	size_t count, fetched;
	struct key keys[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct pending *_Atomic all;

static void hold_lock(void)
{
	pthread_mutex_lock(&lock);
}

static void release_lock(void)
{
	pthread_mutex_unlock(&lock);
}

__attribute__((constructor)) static void survive_forks(void)
{
	pthread_atfork(hold_lock, release_lock, release_lock);
}

static void put_pending(struct pending *pending)
{
	hold_lock();
	pending->next = all;
	all = pending;
	release_lock();
}

static struct pending *take_pending(const memcached_st *handle)
{
	struct pending *found, *previous = NULL;

	if (!all)
		return NULL;
	hold_lock();
	for (found = all; found && found->handle != handle; found = found->next)
		previous = found;
	if (found && previous)
		previous->next = found->next;
	else if (found)
		all = found->next;
	release_lock();
	return found;
}

void memcached_free(memcached_st *handle)
{
	free(take_pending(handle));
	REAL(memcached_free)(handle);
}

char *memcached_get_by_key(memcached_st *handle, const char *group, size_t group_size, const char *name,
			   size_t name_size, size_t *size, uint32_t *flags, memcached_return_t *status)
{
	struct kv_details details;
	struct key key;
	char *value;
	long result;

	free(take_pending(handle));
	if (!route(handle, group, group_size, name, name_size, &key))
		return REAL(memcached_get_by_key)(handle, group, group_size, name, name_size, size, flags, status);
	result = fetch_whole(handle, &key, 0, &value, &details);
	if (size)
		*size = value ? result : 0;
	if (flags)
		*flags = value ? details.tag : 0;
	if (status)
		*status = status_of(result);
	return value;
}

char *memcached_get(memcached_st *handle, const char *name, size_t name_size, size_t *size, uint32_t *flags,
		    memcached_return_t *status)
{
	return memcached_get_by_key(handle, NULL, 0, name, name_size, size, flags, status);
}

memcached_return_t memcached_mget_by_key(memcached_st *handle, const char *group, size_t group_size,
					 const char *const *names, const size_t *sizes, size_t count)
{
	struct pending *pending = calloc(1, sizeof(*pending) + count * sizeof(*pending->keys));
	const char **other_names = calloc(count + 1, sizeof(*other_names));
	size_t *other_sizes = calloc(count + 1, sizeof(*other_sizes)), others = 0;
	memcached_return_t status = MEMCACHED_MEMORY_ALLOCATION_FAILURE;

	free(take_pending(handle));
	if (!pending || !other_names || !other_sizes)
		goto out;
	for (size_t i = 0; names && sizes && i < count; i++) {
		if (route(handle, group, group_size, names[i], sizes[i], &pending->keys[pending->count])) {
			pending->count++;
		} else {
			other_names[others] = names[i];
			other_sizes[others++] = sizes[i];
		}
	}
	if (!pending->count) {
		status = REAL(memcached_mget_by_key)(handle, group, group_size, names, sizes, count);
		goto out;
	}
	/* This tells whether the cache is there. */
	status = status_of(ask(FETCH, pending->keys, 0, NULL, 0, NULL));
	if (status == MEMCACHED_NOTFOUND)
		status = MEMCACHED_SUCCESS;
	if (others && status == MEMCACHED_SUCCESS)
		status = REAL(memcached_mget_by_key)(handle, group, group_size, other_names, other_sizes, others);
	if (status == MEMCACHED_SUCCESS || status == MEMCACHED_SOME_ERRORS) {
		pending->handle = handle;
		put_pending(pending);
		pending = NULL;
	}
out:
	free(pending);
	free(other_names);
	free(other_sizes);
	return status;
}

memcached_return_t memcached_mget(memcached_st *handle, const char *const *names, const size_t *sizes,
				  size_t count)
{
	return memcached_mget_by_key(handle, NULL, 0, names, sizes, count);
}

/* The next of the pending keys that exists, as fetch_whole() gives it. */
static long fetch_next(memcached_st *handle, struct key *key, char **value, struct kv_details *details)
{
	struct pending *pending = take_pending(handle);
	long result = -ENODATA;

	while (pending && result == -ENODATA && pending->fetched < pending->count) {
		*key = pending->keys[pending->fetched++];
		result = fetch_whole(handle, key, 0, value, details);
	}
	if (result >= 0)
		put_pending(pending);
	else
		free(pending);
	return result;
}

/* `name` has room for MEMCACHED_MAX_KEY bytes. */
static size_t copy_name(char *name, const struct key *key)
{
	size_t size = key->size - key->prefix_size;

	*(char *)mempcpy(name, key->bytes + key->prefix_size, size) = 0;
	return size;
}

memcached_result_st *memcached_fetch_result(memcached_st *handle, memcached_result_st *given,
					    memcached_return_t *status)
{
	memcached_result_st *result;
	struct kv_details details;
	struct key key;
	char *value = NULL;
	long size = fetch_next(handle, &key, &value, &details);

	if (size == -ENODATA)
		return REAL(memcached_fetch_result)(handle, given, status);
	result = size < 0 ? NULL : given ?: memcached_result_create(handle, NULL);
	if (result) {
		memcached_result_reset(result);
		result->key_length = copy_name(result->item_key, &key);
		result->item_flags = details.tag;
		if (handle->flags.support_cas || handle->flags.binary_protocol)
			result->item_cas = details.version;
		result->count++;
	}
	/* With its null, which the result's length then leaves out. */
	if (result && memcached_result_set_value(result, value, size + 1) == MEMCACHED_SUCCESS)
		result->value.end--;
	else if (size >= 0)
		size = -ENOMEM;
	free_value(handle, value);
	if (size < 0 && result && !given)
		memcached_result_free(result);
	if (status)
		*status = status_of(size);
	return size < 0 ? NULL : result;
}

char *memcached_fetch(memcached_st *handle, char *name, size_t *name_size, size_t *size, uint32_t *flags,
		      memcached_return_t *status)
{
	struct kv_details details;
	struct key key;
	char *value = NULL;
	long result = fetch_next(handle, &key, &value, &details);

	if (result == -ENODATA)
		return REAL(memcached_fetch)(handle, name, name_size, size, flags, status);
	if (value && name)
		copy_name(name, &key);
	if (name_size)
		*name_size = value ? key.size - key.prefix_size : 0;
	if (size)
		*size = value ? result : 0;
	if (flags)
		*flags = value ? details.tag : 0;
	if (status)
		*status = status_of(result);
	/* By this the real library tells the end of the results from there having been none. */
	handle->result.count += !!value;
	return value;
}
