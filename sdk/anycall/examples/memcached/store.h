/*
 * The items. Each is added at the head of a ring, and so overwrites the oldest.
 *
 * The index has buckets of slots. A slot holds an item's position, and below that 16 bits
 * of its key's hash. A new key takes the slot that has the same bits, or else the oldest.
 */
#include "server.h"

#define MAX_ITEM (sizeof(struct item) + MAX_KEY + MAX_VALUE + 16)
#define TAG_BITS 16
#define TAG_MASK ((1 << TAG_BITS) - 1)
/* Positions are multiples of 8. */
#define POSITION_SHIFT (TAG_BITS - 3)

static inline char __user *item_at(const struct store *store, uint64_t position)
{
	return store->ring + position % store->ring_size;
}

/* The value of the item at that position, whose key is the one looked up. */
static inline char __user *value_at(const struct store *store, uint64_t position)
{
	return item_at(store, position) + sizeof(struct item) + store->key_size;
}

static inline uint64_t hash_key(const struct store *store)
{
	uint64_t hash = store->seed ^ store->key_size;

	for (uint64_t i = 0; i <= MAX_KEY / 8; i++) {
		if (8 * i >= store->key_size)
			break;
		hash = (hash ^ store->key[i]) * 0x9e3779b97f4a7c15;
		hash ^= hash >> 32;
	}
	return hash;
}

static inline void store_set_key(struct store *store, const char __user *key, uint64_t size)
{
	store->key_size = size;
	memset(store->key, 0, sizeof(store->key));
	memcpy(store->key, key, size);
}

/* An item is given up early enough that adding one more cannot overwrite it. */
static inline bool is_kept(const struct store *store, uint64_t position)
{
	return position >= store->first_kept &&
	       store->head + 2 * MAX_ITEM - position <= store->ring_size;
}

/* Looks the key up, and returns whether it has an item. */
static inline bool store_find(struct store *store)
{
	uint64_t hash = hash_key(store), chosen = UINT64_MAX;
	uint64_t __user *slots = store->index + (hash >> TAG_BITS) % store->buckets * BUCKET_SLOTS;
	const char __user *item;

	if (store->flush_time && time(NULL) >= store->flush_time) {
		store->first_kept = store->head;
		store->flush_time = 0;
	}
	store->tag = hash & TAG_MASK;
	memcpy(store->bucket, slots, sizeof(store->bucket));
	for (int i = 0; i < BUCKET_SLOTS; i++) {
		uint64_t slot = store->bucket[i];
		bool matches = slot && (slot & TAG_MASK) == store->tag;

		if (matches || slot < chosen) {
			chosen = slot;
			store->slot = slots + i;
		}
		if (matches)
			break;
	}
	store->position = (chosen & ~TAG_MASK) >> POSITION_SHIFT;
	if ((chosen & TAG_MASK) != store->tag || !is_kept(store, store->position))
		return false;
	item = item_at(store, store->position);
	memcpy(&store->item, item, sizeof(store->item));
	return store->item.key_size == store->key_size &&
	       !memcmp(item + sizeof(struct item), store->key, store->key_size) &&
	       (!store->item.expires || store->item.expires > time(NULL));
}

/* Writes back store->item, as the one that was found. */
static inline void store_update(struct store *store)
{
	memcpy(item_at(store, store->position), &store->item, sizeof(store->item));
}

static inline void store_remove(struct store *store)
{
	memset(store->slot, 0, sizeof(*store->slot));
}

/* Adds store->item under the key that was looked up, and gives the place for its value. */
static inline char __user *store_add(struct store *store)
{
	uint64_t size = (sizeof(struct item) + store->key_size + store->item.value_size + 2 + 7) & ~7;
	uint64_t left = store->ring_size - store->head % store->ring_size, slot;

	store->position = store->head + (size > left ? left : 0);
	store->head = store->position + size;
	store->item.key_size = store->key_size;
	store_update(store);
	memcpy(item_at(store, store->position) + sizeof(struct item), store->key, store->key_size);
	slot = store->position << POSITION_SHIFT | store->tag;
	memcpy(store->slot, &slot, sizeof(slot));
	return value_at(store, store->position);
}
