/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* The cache's memory: chunks, items, the hash table and each user's order of use. All under one lock. */
#ifndef UNDERPASS_KV_STORE_H
#define UNDERPASS_KV_STORE_H

#include <underpass/safe.h>

#include "kv.h"

#ifndef KV_MEMORY_MIB
#define KV_MEMORY_MIB 64
#endif

#define CHUNKS (KV_MEMORY_MIB * (1024 * 1024 / KV_CHUNK))
#define BUCKETS CHUNKS

/* A chunk's number. Chunk 0 is never used, so 0 is none. */
typedef uint32_t ref;

/* The start of an item's first chunk. Its key and then its value follow, along the chain. */
struct item {
	ref in_bucket, newer, older;
	uint32_t bucket, value_size;
	uint32_t holds; /* one for the table, and one for each call that is copying it */
	uint16_t account, key_size;
};

struct chunk {
	ref next;
	union {
		struct item item;
		char bytes[KV_CHUNK - sizeof(ref)];
	};
};

#define PAYLOAD sizeof(((struct chunk *)0)->bytes)

_Static_assert(sizeof(struct item) + KV_MAX_KEY <= PAYLOAD, "a key fits in the first chunk");

struct account {
	bool used;
	uint32_t user;
	uint32_t keys, chunks; /* the chunks include those of items that are only being copied */
	uint64_t quota;
	ref newest, oldest;
	struct {
		uint32_t user, rights;
	} guests[KV_MAX_GUESTS];
};

struct key {
	size_t size;
	char bytes[KV_MAX_KEY];
};

static struct chunk chunks[CHUNKS];
static ref buckets[BUCKETS];
static struct account accounts[KV_MAX_USERS];
static ref freed, last_touched;
static uint32_t free_chunks = CHUNKS - 1;
static uint64_t seed;

static struct item *item_at(ref first)
{
	return &chunks[first].item;
}

static char *key_of(ref first)
{
	return chunks[first].bytes + sizeof(struct item);
}

static uint32_t chunks_for(size_t key_size, size_t value_size)
{
	return (sizeof(struct item) + key_size + value_size + PAYLOAD - 1) / PAYLOAD;
}

static uint32_t chunks_of(ref first)
{
	return chunks_for(item_at(first)->key_size, item_at(first)->value_size);
}

/* Accounts are never removed, so a search can stop at an unused one. */
static struct account *find_account(uint32_t user, bool create)
{
	for (uint32_t i = 0; i < KV_MAX_USERS; i++) {
		struct account *account = &accounts[(user + i) % KV_MAX_USERS];

		if (!account->used && !create)
			break;
		if (!account->used)
			*account = (struct account){ .used = true, .user = user, .quota = KV_DEFAULT_QUOTA };
		if (account->user == user)
			return account;
	}
	return NULL;
}

/* Seeded, so that a user cannot work out keys that crowd another's bucket. */
static uint32_t bucket_for(const struct account *account, const struct key *key)
{
	uint64_t hash;

	if (!seed)
		seed = __builtin_ia32_rdtsc() | 1;
	hash = seed + account->user;
	for (size_t i = 0; i < key->size; i++) {
		hash = (hash ^ (unsigned char)key->bytes[i]) * 0x9e3779b97f4a7c15;
		hash ^= hash >> 32;
	}
	return hash % BUCKETS;
}

static ref find_item(const struct account *account, uint32_t bucket, const char *key, size_t size)
{
	ref at = buckets[bucket];

	while (at && (&accounts[item_at(at)->account] != account || item_at(at)->key_size != size ||
		      memcmp(key_of(at), key, size)))
		at = item_at(at)->in_bucket;
	return at;
}

/* An item that is held once, and in no table. There must be room. */
static ref new_item(struct account *account, uint32_t bucket, const struct key *key, size_t size)
{
	uint32_t count = chunks_for(key->size, size);
	ref first = 0;

	account->chunks += count;
	free_chunks -= count;
	while (count--) {
		ref chunk = freed ? freed : ++last_touched;

		freed = freed ? chunks[chunk].next : 0;
		chunks[chunk].next = first;
		first = chunk;
	}
	*item_at(first) = (struct item){ .bucket = bucket, .value_size = size, .holds = 1,
					 .account = account - accounts, .key_size = key->size };
	memcpy(key_of(first), key->bytes, key->size);
	return first;
}

static void release(ref first)
{
	ref last = first;

	if (--item_at(first)->holds)
		return;
	accounts[item_at(first)->account].chunks -= chunks_of(first);
	free_chunks += chunks_of(first);
	while (chunks[last].next)
		last = chunks[last].next;
	chunks[last].next = freed;
	freed = first;
}

static void leave_order(struct account *account, const struct item *item)
{
	*(item->newer ? &item_at(item->newer)->older : &account->newest) = item->older;
	*(item->older ? &item_at(item->older)->newer : &account->oldest) = item->newer;
}

static void become_newest(struct account *account, ref first)
{
	item_at(first)->newer = 0;
	item_at(first)->older = account->newest;
	*(account->newest ? &item_at(account->newest)->newer : &account->oldest) = first;
	account->newest = first;
}

static void remove_item(struct account *account, ref first)
{
	ref *link = &buckets[item_at(first)->bucket];

	while (*link != first)
		link = &item_at(*link)->in_bucket;
	*link = item_at(first)->in_bucket;
	leave_order(account, item_at(first));
	account->keys--;
	release(first);
}

/* Hands the caller's hold on to the table, in place of the key's old item. */
static void publish(struct account *account, ref first)
{
	struct item *item = item_at(first);
	ref old = find_item(account, item->bucket, key_of(first), item->key_size);

	if (old)
		remove_item(account, old);
	item->in_bucket = buckets[item->bucket];
	buckets[item->bucket] = first;
	become_newest(account, first);
	account->keys++;
}

#endif
