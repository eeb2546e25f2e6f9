/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/*
 * The cache's table and its users' accounts.
 *
 * A key's hash chooses one of the shards. A shard's lock covers its buckets, their items, and each
 * user's order of use within it. No call holds two of those locks, except the audit.
 */
#ifndef UNDERPASS_KV_STORE_H
#define UNDERPASS_KV_STORE_H

#include "memory.h"

#define BUCKETS CHUNKS
#define NS_PER_SECOND 1000000000

struct order {
	ref newest, oldest;
};

struct shard {
	struct safe_lock lock;
	struct order orders[KV_MAX_USERS];
	ref buckets[BUCKETS / SHARDS];
} OWN_CACHE_LINE;

/* The counts change atomically. Making an account, or changing its guests, takes accounts_lock. */
struct account {
	bool used;
	uint32_t user;
	uint64_t quota;
	uint32_t flush_at; /* what is stored before this second expires then */
	uint64_t guests[KV_MAX_GUESTS]; /* each a user, with their rights in the upper half */
	uint32_t keys OWN_CACHE_LINE;
	uint32_t chunks; /* these include those of items that are only being copied */
	uint64_t stores; /* the latest version */
};

struct key {
	size_t size;
	char bytes[KV_MAX_KEY];
};

static struct shard shards[SHARDS];
static struct account accounts[KV_MAX_USERS];
static struct safe_lock accounts_lock;
static uint64_t seed;

static struct shard *shard_of(uint32_t bucket)
{
	return &shards[bucket % SHARDS];
}

static ref *bucket_at(uint32_t bucket)
{
	return &shard_of(bucket)->buckets[bucket / SHARDS];
}

static struct order *order_of(const struct item *item)
{
	return &shard_of(item->bucket)->orders[item->account];
}

static void claim_account(struct account *account, uint32_t user)
{
	safe_lock(&accounts_lock);
	if (!seed && safe_random(&seed, sizeof(seed)))
		seed = __builtin_ia32_rdtsc();
	if (!account->used) {
		account->user = user;
		account->quota = KV_DEFAULT_QUOTA;
		save(account->used, true);
	}
	safe_unlock(&accounts_lock);
}

/* Accounts are never removed, so a search can stop at an unused one. */
static struct account *find_account(uint32_t user, bool create)
{
	for (uint32_t i = 0; i < KV_MAX_USERS; i++) {
		struct account *account = &accounts[(user + i) % KV_MAX_USERS];

		if (!load(account->used)) {
			if (!create)
				break;
			claim_account(account, user);
		}
		if (account->user == user)
			return account;
	}
	return NULL;
}

/* Seeded, so that a user cannot work out keys that crowd another's bucket. */
static uint32_t bucket_for(const struct account *account, const struct key *key)
{
	uint64_t hash = seed + account->user;

	for (size_t i = 0; i < key->size; i++) {
		hash = (hash ^ (unsigned char)key->bytes[i]) * 0x9e3779b97f4a7c15;
		hash ^= hash >> 32;
	}
	return hash % BUCKETS;
}

/* On a module without a clock every second has come, so that nothing outlives its expiry. */
static bool has_come(uint32_t second)
{
	return second && second <= (uint64_t)safe_time() / NS_PER_SECOND;
}

static uint32_t earlier(uint32_t expiry, uint32_t other)
{
	return expiry && (!other || expiry < other) ? expiry : other;
}

/* An item that is held once, and in no table. Its chunks have been charged and reserved. */
static ref new_item(struct account *account, uint32_t bucket, struct key *key, size_t size)
{
	ref first = take_chunks(chunks_for(key->size, size), bucket);

	*item_at(first) = (struct item){ .bucket = bucket, .value_size = size, .holds = 1,
					 .account = account - accounts, .key_size = key->size };
	transfer(first, 0, key->bytes, key->size, FROM_LIBRARY);
	return first;
}

static void release(ref first)
{
	struct item *item = item_at(first);

	if (add(item->holds, -1) > 1)
		return;
	add(accounts[item->account].chunks, -chunks_of(first));
	free_chunks(first, chunks_of(first), item->bucket);
}

/* The rest, but the last two, need the lock of the item's shard. */

static void leave_order(const struct item *item)
{
	*(item->newer ? &item_at(item->newer)->older : &order_of(item)->newest) = item->older;
	save(*(item->older ? &item_at(item->older)->newer : &order_of(item)->oldest), item->newer);
}

static void become_newest(ref first)
{
	struct item *item = item_at(first);
	struct order *order = order_of(item);

	save(item->used, __builtin_ia32_rdtsc());
	item->newer = 0;
	item->older = order->newest;
	save(*(order->newest ? &item_at(order->newest)->newer : &order->oldest), first);
	order->newest = first;
}

static void remove_item(ref first)
{
	struct item *item = item_at(first);
	ref *link = bucket_at(item->bucket);

	while (*link != first)
		link = &item_at(*link)->in_bucket;
	*link = item->in_bucket;
	leave_order(item);
	add(accounts[item->account].keys, -1);
	release(first);
}

/* An item that has expired is removed here, and not found. */
static ref find_item(const struct account *account, uint32_t bucket, struct key *key)
{
	ref at = *bucket_at(bucket);

	while (at && (&accounts[item_at(at)->account] != account || item_at(at)->key_size != key->size ||
		      transfer(at, 0, key->bytes, key->size, COMPARE)))
		at = item_at(at)->in_bucket;
	if (!at || !has_come(item_at(at)->details.expiry))
		return at;
	remove_item(at);
	return 0;
}

static void set_expiry(struct item *item, uint32_t expiry)
{
	uint32_t flush_at = load(accounts[item->account].flush_at);
	/* One that was stored before the flush does not escape it by being touched just then. */
	bool is_later = !item->details.expiry || item->details.expiry > flush_at;

	item->details.expiry = is_later && has_come(flush_at) ? expiry : earlier(expiry, flush_at);
}

/* Hands the caller's hold on to the table, which has no item for the key. */
static void publish(ref first)
{
	struct item *item = item_at(first);

	item->details.version = add(accounts[item->account].stores, 1) + 1;
	item->in_bucket = *bucket_at(item->bucket);
	*bucket_at(item->bucket) = first;
	become_newest(first);
	add(accounts[item->account].keys, 1);
}

/* Makes an account's keys expire by `deadline` if there is one, and removes those that have by `now`. */
static void expire(uint32_t account, uint32_t deadline, uint32_t now)
{
	for (struct shard *shard = shards; shard < shards + SHARDS; shard++) {
		safe_lock(&shard->lock);
		for (ref at = shard->orders[account].oldest, next; at; at = next) {
			struct item *item = item_at(at);

			next = item->newer;
			item->details.expiry = earlier(item->details.expiry, deadline);
			if (item->details.expiry && item->details.expiry <= now)
				remove_item(at);
		}
		safe_unlock(&shard->lock);
	}
}

/* Removes every user's expired keys. That takes long, and finds nothing new within one second. */
static void sweep(void)
{
	static uint32_t latest;
	uint32_t now = (uint64_t)safe_time() / NS_PER_SECOND;

	if (__atomic_exchange_n(&latest, now, __ATOMIC_RELAXED) == now)
		return;
	for (uint32_t i = 0; i < KV_MAX_USERS; i++)
		if (load(accounts[i].keys))
			expire(i, 0, now);
}

#endif
