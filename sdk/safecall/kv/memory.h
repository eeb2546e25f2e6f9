/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/*
 * The cache's memory: chunks, and the items that chains of them make.
 *
 * Free chunks lie in pools, each with its own lock. A call first reserves a number of chunks, and
 * then takes them from whichever pools have them. A pool's lock is the innermost.
 */
#ifndef UNDERPASS_KV_MEMORY_H
#define UNDERPASS_KV_MEMORY_H

#include <underpass/safe.h>

#include "kv.h"

#ifndef KV_MEMORY_MIB
#define KV_MEMORY_MIB 64
#endif

#define CHUNKS (KV_MEMORY_MIB * (1024 * 1024 / KV_CHUNK))
#define SHARDS 32

#define OWN_CACHE_LINE __attribute__((aligned(64)))
#define load(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define save(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)
#define add(place, amount) __atomic_fetch_add(&(place), amount, __ATOMIC_ACQ_REL)

/* A chunk's number. Chunk 0 is never used, so 0 is none. */
typedef uint32_t ref;

/* The start of an item's first chunk. Its key and then its value follow, along the chain. */
struct item {
	struct kv_details details;
	uint64_t used; /* when it was last stored or read, by the time-stamp counter */
	ref in_bucket, newer, older;
	uint32_t bucket, value_size;
	uint32_t holds; /* one for the table, and one for each call that is copying it */
	uint16_t account;
	uint8_t key_size;
};

#define PAYLOAD (KV_CHUNK - sizeof(ref))

union chunk {
	struct item item;
	struct {
		char bytes[PAYLOAD];
		ref next;
	};
};

/* Pool N starts with every chunk whose number leaves N when divided by SHARDS. */
struct pool {
	struct safe_lock lock;
	ref freed;
	uint32_t touched;
} OWN_CACHE_LINE;

static union chunk chunks[CHUNKS] OWN_CACHE_LINE;
static struct pool pools[SHARDS];
static uint32_t reserved OWN_CACHE_LINE;

static struct item *item_at(ref first)
{
	return &chunks[first].item;
}

static uint32_t chunks_for(size_t key_size, size_t value_size)
{
	return (sizeof(struct item) + key_size + value_size + PAYLOAD - 1) / PAYLOAD;
}

static uint32_t chunks_of(ref first)
{
	return chunks_for(item_at(first)->key_size, item_at(first)->value_size);
}

static bool add_within(uint32_t *count, uint32_t amount, uint64_t limit)
{
	uint32_t old = load(*count);

	while (old + amount <= limit)
		if (__atomic_compare_exchange_n(count, &old, old + amount, false, __ATOMIC_ACQ_REL,
						__ATOMIC_ACQUIRE))
			return true;
	return false;
}

static bool reserve_chunks(uint32_t count)
{
	return add_within(&reserved, count, CHUNKS - 1);
}

/* With the pool's lock. 0 if it has none. */
static ref take_chunk(struct pool *pool)
{
	ref chunk = pool->freed;

	if (chunk)
		pool->freed = chunks[chunk].next;
	while (!chunk && pool->touched < CHUNKS / SHARDS)
		chunk = pool->touched++ * SHARDS + (pool - pools);
	return chunk;
}

/* A chain of chunks that have been reserved. */
static ref take_chunks(uint32_t count, uint32_t home)
{
	ref first = 0, chunk;

	while (count) {
		struct pool *pool = &pools[home++ % SHARDS];

		safe_lock(&pool->lock);
		for (; count && (chunk = take_chunk(pool)); count--) {
			chunks[chunk].next = first;
			first = chunk;
		}
		safe_unlock(&pool->lock);
	}
	return first;
}

static void free_chunks(ref first, uint32_t count, uint32_t home)
{
	struct pool *pool = &pools[home % SHARDS];
	ref last = first;

	while (chunks[last].next)
		last = chunks[last].next;
	safe_lock(&pool->lock);
	chunks[last].next = pool->freed;
	pool->freed = first;
	safe_unlock(&pool->lock);
	add(reserved, -count);
}

enum transfer { FROM_CALLER, TO_CALLER, FROM_LIBRARY, COMPARE };

/* Works on an item's key and value from `offset` on. Gives 0, a copy's error, or a difference. */
static inline __attribute__((always_inline)) long transfer(ref chunk, size_t offset, char *other,
							   size_t size, enum transfer how)
{
	long result = 0;

	offset += sizeof(struct item);
	for (; offset >= PAYLOAD; offset -= PAYLOAD)
		chunk = chunks[chunk].next;
	for (; size && !result; chunk = chunks[chunk].next, offset = 0) {
		size_t part = size < PAYLOAD - offset ? size : PAYLOAD - offset;
		char *ours = chunks[chunk].bytes + offset;

		if (how == FROM_LIBRARY)
			memcpy(ours, other, part);
		else if (how == COMPARE)
			result = memcmp(ours, other, part);
		else
			result = how == FROM_CALLER ? safe_read(ours, other, part) :
						      safe_write(other, ours, part);
		other += part;
		size -= part;
	}
	return result;
}

#endif
