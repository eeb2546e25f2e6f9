// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * The requests that change a key. One that builds on the old value stores its result only if the key
 * still has that version, and otherwise starts again.
 */
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cache.h"

#define DERIVED (KV_EVICT | KV_IF_VERSION | KV_KEEP_EXPIRY)
#define SPREAD(...) __VA_ARGS__

/*
 * Defines memcached_NAME_by_key() and memcached_NAME(), whose further parameters are in brackets.
 * `answer` may use those, and `handle` and `key`.
 */
#define REQUEST(...) REQUEST_WITH_GROUP(__VA_ARGS__) REQUEST_WITHOUT_GROUP(__VA_ARGS__)

#define REQUEST_WITH_GROUP(name, parameters, arguments, answer)                                          \
	memcached_return_t memcached_##name##_by_key(memcached_st *handle, const char *group,            \
						     size_t group_size, const char *text,                \
						     size_t text_size SPREAD parameters)                 \
	{                                                                                                \
		struct key key;                                                                          \
                                                                                                         \
		if (route(handle, group, group_size, text, text_size, &key))                             \
			return answer;                                                                   \
		return REAL(memcached_##name##_by_key)(handle, group, group_size, text,                  \
						       text_size SPREAD arguments);                      \
	}

#define REQUEST_WITHOUT_GROUP(name, parameters, arguments, answer)                                       \
	memcached_return_t memcached_##name(memcached_st *handle, const char *text,                      \
					    size_t text_size SPREAD parameters)                          \
	{                                                                                                \
		struct key key;                                                                          \
                                                                                                         \
		if (route(handle, NULL, 0, text, text_size, &key))                                       \
			return answer;                                                                   \
		return REAL(memcached_##name)(handle, text, text_size SPREAD arguments);                 \
	}

static memcached_return_t store(memcached_st *handle, const struct key *key, uint32_t condition,
				const char *value, size_t size, struct kv_details details)
{
	long result = ask(STORE, key, KV_EVICT | condition, (char *)value, size, &details);

	/* As memcached does, so that nobody goes on reading a value that was meant to be replaced. */
	if (!condition && (result == -E2BIG || result == -EDQUOT || result == -ENOSPC))
		ask(DELETE, key, 0, NULL, 0, NULL);
	if ((result == -EEXIST || result == -ENODATA) && condition != KV_IF_VERSION &&
	    !handle->flags.binary_protocol)
		return MEMCACHED_NOTSTORED;
	return status_of(result);
}

static memcached_return_t join(memcached_st *handle, const struct key *key, const char *part, size_t size,
			       bool in_front)
{
	struct kv_details details;
	long result = size > KV_MAX_VALUE ? -E2BIG : -EEXIST;
	char *value;

	while (result == -EEXIST && (result = fetch_whole(handle, key, size, &value, &details)) >= 0) {
		if (in_front)
			memmove(value + size, value, result);
		if (size)
			memcpy(in_front ? value : value + result, part, size);
		result = ask(STORE, key, DERIVED, value, result + size, &details);
		free_value(handle, value);
	}
	return result == -ENODATA ? MEMCACHED_NOTSTORED : status_of(result);
}

static bool parse_count(const char *text, size_t size, uint64_t *count)
{
	char *end;

	errno = 0;
	*count = strtoull(text, &end, 10);
	return !errno && end != text && !memchr(text, '-', end - text) &&
	       (end == text + size || isspace((unsigned char)*end));
}

static long store_count(const struct key *key, uint32_t flags, uint64_t count, struct kv_details *details)
{
	char text[sizeof("18446744073709551615")];

	return ask(STORE, key, flags, text, sprintf(text, "%" PRIu64, count), details);
}

/* Upwards it wraps round, and downwards it stops at 0. */
static memcached_return_t step(memcached_st *handle, const struct key *key, uint64_t amount, bool upwards,
			       uint64_t *reached)
{
	struct kv_details details;
	long result = -EEXIST;
	uint64_t count = 0;
	char *value;

	if (reached)
		*reached = UINT64_MAX;
	while (result == -EEXIST && (result = fetch_whole(handle, key, 0, &value, &details)) >= 0) {
		bool is_count = parse_count(value, result, &count);

		free_value(handle, value);
		if (!is_count)
			return handle->flags.binary_protocol ? MEMCACHED_UNKNOWN_READ_FAILURE : MEMCACHED_CLIENT_ERROR;
		count = upwards ? count + amount : count - (amount < count ? amount : count);
		result = store_count(key, DERIVED, count, &details);
	}
	if (reached && !result)
		*reached = count;
	return status_of(result);
}

static memcached_return_t step_or_start(memcached_st *handle, const struct key *key, uint64_t amount,
					bool upwards, uint64_t initial, time_t expiration, uint64_t *reached)
{
	struct kv_details details = { .expiry = expiry_of(expiration) };
	memcached_return_t status;

	if (!handle->flags.binary_protocol)
		return MEMCACHED_INVALID_ARGUMENTS;
	do {
		status = step(handle, key, amount, upwards, reached);
		if (status != MEMCACHED_NOTFOUND || (uint32_t)expiration == MEMCACHED_EXPIRATION_NOT_ADD)
			return status;
		status = status_of(store_count(key, KV_EVICT | KV_IF_ABSENT, initial, &details));
	} while (status == MEMCACHED_DATA_EXISTS);
	if (reached && status == MEMCACHED_SUCCESS)
		*reached = initial;
	return status;
}

#define ITEM , const char *value, size_t size, time_t expiration, uint32_t flags
#define SAME_ITEM , value, size, expiration, flags
#define STORE_IF(condition, version) \
	store(handle, &key, condition, value, size, ((struct kv_details){ version, flags, expiry_of(expiration) }))

REQUEST(set, (ITEM), (SAME_ITEM), STORE_IF(0, 0))
REQUEST(add, (ITEM), (SAME_ITEM), STORE_IF(KV_IF_ABSENT, 0))
REQUEST(replace, (ITEM), (SAME_ITEM), STORE_IF(KV_IF_PRESENT, 0))
REQUEST(cas, (ITEM, uint64_t version), (SAME_ITEM, version),
	STORE_IF(version || !handle->flags.binary_protocol ? KV_IF_VERSION : 0, version))
REQUEST(append, (ITEM), (SAME_ITEM), join(handle, &key, value, size, false))
REQUEST(prepend, (ITEM), (SAME_ITEM), join(handle, &key, value, size, true))

REQUEST(delete, (, time_t delay), (, delay),
	delay ? MEMCACHED_INVALID_ARGUMENTS : status_of(ask(DELETE, &key, 0, NULL, 0, NULL)))
REQUEST(touch, (, time_t expiration), (, expiration),
	status_of(ask(TOUCH, &key, 0, NULL, 0, (&(struct kv_details){ .expiry = expiry_of(expiration) }))))
REQUEST(exist, (), (), status_of(ask(FETCH, &key, 0, NULL, 0, NULL)))

/* With a group, the amount has 64 bits. Without one, it has 32. */
#define COUNTER(name, upwards)                                                                           \
	REQUEST_WITH_GROUP(name, (, uint64_t amount, uint64_t *reached), (, amount, reached),            \
			   step(handle, &key, amount, upwards, reached))                                 \
	REQUEST_WITHOUT_GROUP(name, (, uint32_t amount, uint64_t *reached), (, amount, reached),         \
			      step(handle, &key, amount, upwards, reached))                              \
	REQUEST(name##_with_initial,                                                                     \
		(, uint64_t amount, uint64_t initial, time_t expiration, uint64_t *reached),             \
		(, amount, initial, expiration, reached),                                                \
		step_or_start(handle, &key, amount, upwards, initial, expiration, reached))

COUNTER(increment, true)
COUNTER(decrement, false)

/* The real library flushes all of a handle's servers, so it gets a copy that has only the others. */
static memcached_return_t flush_others(memcached_st *handle, time_t expiration)
{
	memcached_st *others = memcached_clone(NULL, handle);
	memcached_return_t status = MEMCACHED_SUCCESS;

	if (!others)
		return MEMCACHED_MEMORY_ALLOCATION_FAILURE;
	memcached_servers_reset(others);
	for (uint32_t i = 0; i < memcached_server_count(handle) && status == MEMCACHED_SUCCESS; i++) {
		const memcached_instance_st *server = memcached_server_instance_by_position(handle, i);

		if (!is_cache(handle, i))
			status = memcached_server_add(others, memcached_server_name(server), memcached_server_port(server));
	}
	if (status == MEMCACHED_SUCCESS)
		status = REAL(memcached_flush)(others, expiration);
	memcached_free(others);
	return status;
}

memcached_return_t memcached_flush(memcached_st *handle, time_t expiration)
{
	uint32_t servers = handle ? memcached_server_count(handle) : 0, caches = 0;
	struct kv_details details = { .expiry = expiry_of(expiration) };
	memcached_return_t status;

	for (uint32_t i = 0; i < servers; i++)
		caches += is_cache(handle, i);
	if (!caches)
		return REAL(memcached_flush)(handle, expiration);
	status = status_of(ask(FLUSH, NULL, 0, NULL, 0, &details));
	return status == MEMCACHED_SUCCESS && caches < servers ? flush_others(handle, expiration) : status;
}
