// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * The cache's entry points. kv.h has the rules.
 *
 * A value is copied with no lock, to or from an item that the call holds and whose bytes no one
 * changes. So a caller who stalls, dies or gives a bad buffer delays no other, and shows no other
 * half a value.
 */
#include "audit.h"

SAFE_LIBRARY(kv, 1);

#define ROOT 0
#define STORE_FLAGS (KV_EVICT | KV_IF_ABSENT | KV_IF_PRESENT | KV_IF_VERSION | KV_KEEP_EXPIRY)

struct operation {
	struct kv_request request;
	struct kv_details details;
	struct key key;
	uint32_t caller;
	struct account *account;
	uint32_t bucket;
	ref item; /* the key's, or 0; it is good only while the shard is locked, or it is held */
};

static long read_request(struct operation *op, const struct kv_request *callers, uint32_t flags)
{
	long error = safe_read(&op->request, callers, sizeof(*callers));
	bool own;

	if (error)
		return error;
	if (!op->request.key_size || (op->request.flags & ~flags))
		return -EINVAL;
	if (op->request.key_size > KV_MAX_KEY)
		return -E2BIG;
	op->key.size = op->request.key_size;
	error = safe_read(op->key.bytes, op->request.key, op->key.size);
	if (error)
		return error;
	op->caller = safe_user();
	own = op->request.owner == KV_SELF || op->request.owner == op->caller;
	op->account = find_account(own ? op->caller : op->request.owner, own);
	if (!op->account)
		return own ? -ENOSPC : -EPERM;
	op->bucket = bucket_for(op->account, &op->key);
	return 0;
}

static bool may(const struct account *account, uint32_t user, uint32_t right)
{
	if (account->user == user)
		return true;
	for (int i = 0; i < KV_MAX_GUESTS; i++) {
		uint64_t guest = load(account->guests[i]);

		if ((uint32_t)guest == user && (guest >> 32 & right))
			return true;
	}
	return false;
}

/* Locks the key's shard, whatever it returns. */
static long lock_key(struct operation *op, uint32_t right)
{
	safe_lock(&shard_of(op->bucket)->lock);
	if (!may(op->account, op->caller, right))
		return -EPERM;
	op->item = find_item(op->account, op->bucket, &op->key);
	return op->item ? 0 : -ENODATA;
}

static void unlock_key(struct operation *op)
{
	safe_unlock(&shard_of(op->bucket)->lock);
}

static long read_item(const struct kv_request *request, struct kv_details *details)
{
	struct operation op;
	long error = read_request(&op, request, 0);
	size_t size, room;

	if (error)
		return error;
	error = lock_key(&op, KV_READ);
	if (!error) {
		add(item_at(op.item)->holds, 1);
		leave_order(item_at(op.item));
		become_newest(op.item);
		op.details = item_at(op.item)->details;
	}
	unlock_key(&op);
	if (error)
		return error;

	size = item_at(op.item)->value_size;
	room = op.request.value_size;
	error = transfer(op.item, op.key.size, op.request.value, size < room ? size : room, TO_CALLER);
	release(op.item);
	if (!error && details)
		error = safe_write(details, &op.details, sizeof(*details));
	return error ?: (long)size;
}

/* These two return the value's size, having copied as much of it as there is room for. */
SAFE_ENTRY(get, const struct kv_request *request)
{
	return read_item(request, NULL);
}

SAFE_ENTRY(fetch, const struct kv_request *request, struct kv_details *details)
{
	return read_item(request, details);
}

/* As lock_key(), for a store. It returns 0 if the request's conditions hold. */
static long lock_to_store(struct operation *op)
{
	uint32_t flags = op->request.flags;
	long error = lock_key(op, KV_WRITE);

	if (error)
		return error == -ENODATA && !(flags & (KV_IF_PRESENT | KV_IF_VERSION)) ? 0 : error;
	if (flags & KV_IF_VERSION && item_at(op->item)->details.version != op->details.version)
		return -EEXIST;
	return flags & KV_IF_ABSENT ? -EEXIST : 0;
}

static ref oldest_but(const struct order *order, ref spared)
{
	ref oldest = load(order->oldest);

	return oldest && oldest == spared ? item_at(oldest)->newer : oldest;
}

/*
 * Removes the owner's least recently used key, other than the one that is being replaced. The shards
 * are compared without their locks, which can only make the choice less exact.
 */
static bool evict(const struct operation *op)
{
	uint32_t number = op->account - accounts;
	uint64_t least = UINT64_MAX;
	struct shard *chosen = NULL;
	bool is_allowed;
	ref victim;

	for (struct shard *shard = shards; shard < shards + SHARDS; shard++) {
		victim = oldest_but(&shard->orders[number], op->item) % CHUNKS;
		if (victim && load(item_at(victim)->used) <= least) {
			least = load(item_at(victim)->used);
			chosen = shard;
		}
	}
	if (!chosen)
		return false;
	safe_lock(&chosen->lock);
	victim = oldest_but(&chosen->orders[number], op->item);
	is_allowed = may(op->account, op->caller, KV_WRITE);
	if (victim && is_allowed)
		remove_item(victim);
	safe_unlock(&chosen->lock);
	return is_allowed;
}

/* Charges and reserves the new item's chunks. Those of the item that it replaces are not counted. */
static long make_room(struct operation *op)
{
	uint32_t needed = chunks_for(op->key.size, op->request.value_size);
	uint64_t allowed = load(op->account->quota) / KV_CHUNK;
	/* Other calls may take all that this one frees, and it cannot be killed. */
	uint32_t evictions = op->request.flags & KV_EVICT ? load(op->account->keys) + needed : 0;
	bool has_swept = false;

	if (needed > allowed)
		return -EDQUOT;
	allowed += op->item ? chunks_of(op->item) : 0;
	for (;;) {
		bool charged = add_within(&op->account->chunks, needed, allowed);

		if (charged && reserve_chunks(needed))
			return 0;
		if (charged)
			add(op->account->chunks, -needed);
		if (evictions && evict(op)) {
			evictions--;
		} else if (!has_swept) {
			sweep();
			has_swept = true;
		} else {
			return charged ? -ENOSPC : -EDQUOT;
		}
	}
}

static long write_item(struct operation *op)
{
	uint32_t expiry = op->details.expiry;
	long error;
	ref item;

	if (op->request.value_size > KV_MAX_VALUE)
		return -E2BIG;
	error = lock_to_store(op);
	/* The hold keeps the old item charged for as long as it is left out of the count. */
	if (!error && op->item)
		add(item_at(op->item)->holds, 1);
	unlock_key(op);
	if (error)
		return error;
	error = make_room(op);
	if (op->item)
		release(op->item);
	if (error)
		return error;

	item = new_item(op->account, op->bucket, &op->key, op->request.value_size);
	error = transfer(item, op->key.size, op->request.value, op->request.value_size, FROM_CALLER);
	/* The copy may have outlasted a condition, or a guest's right. */
	error = lock_to_store(op) ?: error;
	if (error) {
		release(item);
	} else {
		if (op->item && op->request.flags & KV_KEEP_EXPIRY)
			expiry = item_at(op->item)->details.expiry;
		if (op->item)
			remove_item(op->item);
		item_at(item)->details.tag = op->details.tag;
		set_expiry(item_at(item), expiry);
		publish(item);
	}
	unlock_key(op);
	return error;
}

/* If one of these two fails, the key keeps its old value. */
SAFE_ENTRY(set, const struct kv_request *request)
{
	struct operation op;

	op.details = (struct kv_details){ 0 };
	return read_request(&op, request, KV_EVICT) ?: write_item(&op);
}

SAFE_ENTRY(store, const struct kv_request *request, const struct kv_details *details)
{
	struct operation op;

	return safe_read(&op.details, details, sizeof(*details)) ?:
	       read_request(&op, request, STORE_FLAGS) ?: write_item(&op);
}

SAFE_ENTRY(delete, const struct kv_request *request)
{
	struct operation op;
	long error = read_request(&op, request, 0);

	if (error)
		return error;
	error = lock_key(&op, KV_WRITE);
	if (!error)
		remove_item(op.item);
	unlock_key(&op);
	return error;
}

/* Gives a key another expiry, and counts as a use of it. */
SAFE_ENTRY(touch, const struct kv_request *request, uint32_t expiry)
{
	struct operation op;
	long error = read_request(&op, request, 0);

	if (error)
		return error;
	error = lock_key(&op, KV_WRITE);
	if (!error) {
		set_expiry(item_at(op.item), expiry);
		leave_order(item_at(op.item));
		become_newest(op.item);
	}
	unlock_key(&op);
	return error;
}

/* Drops the caller's keys, shard by shard: now if `second` is 0, or else all that it has by then. */
SAFE_ENTRY(flush, uint32_t second)
{
	struct account *account = find_account(safe_user(), true);

	if (!account)
		return -ENOSPC;
	second = has_come(second) ? 0 : second;
	save(account->flush_at, second);
	/* The first second is past for certain. */
	expire(account - accounts, second ?: 1, 1);
	return 0;
}

/* A guest who has a place keeps it, so that no call finds them without their rights meanwhile. */
static long set_rights(struct account *account, uint32_t guest, uint64_t rights)
{
	uint64_t *place = NULL;

	for (uint64_t *at = account->guests; at < account->guests + KV_MAX_GUESTS; at++)
		if (*at >> 32 ? (uint32_t)*at == guest : !place)
			place = at;
	if (!place)
		return rights ? -ENOSPC : 0;
	save(*place, rights << 32 | guest);
	return 0;
}

/* Sets what another user may do in the caller's space: KV_READ, KV_WRITE, both or neither. */
SAFE_ENTRY(share, uint32_t guest, uint32_t rights)
{
	struct account *account;
	long error;

	if (rights & ~(KV_READ | KV_WRITE) || guest == KV_SELF)
		return -EINVAL;
	account = find_account(safe_user(), true);
	if (!account)
		return -ENOSPC;
	safe_lock(&accounts_lock);
	error = set_rights(account, guest, rights);
	safe_unlock(&accounts_lock);
	/* Waits for the calls that have seen the old rights, which they check under these locks. */
	for (int i = 0; i < SHARDS; i++) {
		safe_lock(&shards[i].lock);
		safe_unlock(&shards[i].lock);
	}
	return error;
}

/* For root. A quota below what is in use drops nothing. */
SAFE_ENTRY(set_quota, uint32_t user, uint64_t bytes)
{
	struct account *account;

	if (safe_user() != ROOT)
		return -EPERM;
	account = find_account(user == KV_SELF ? ROOT : user, true);
	if (account)
		save(account->quota, bytes);
	return account ? 0 : -ENOSPC;
}

/* For the user and for root. */
SAFE_ENTRY(usage, uint32_t user, struct kv_usage *usage)
{
	struct kv_usage ours = { .quota = KV_DEFAULT_QUOTA };
	uint32_t caller = safe_user();
	struct account *account;

	if (user == KV_SELF)
		user = caller;
	if (user != caller && caller != ROOT)
		return -EPERM;
	account = find_account(user, false);
	if (account)
		ours = (struct kv_usage){ load(account->keys), (uint64_t)load(account->chunks) * KV_CHUNK,
					  load(account->quota) };
	return safe_write(usage, &ours, sizeof(ours));
}

/* For root: walks everything. -EUCLEAN if it does not add up, -EBUSY if a call holds an item. */
SAFE_ENTRY(audit, void)
{
	long result;

	if (safe_user() != ROOT)
		return -EPERM;
	for (int i = 0; i < SHARDS; i++)
		safe_lock(&shards[i].lock);
	for (int i = 0; i < SHARDS; i++)
		safe_lock(&pools[i].lock);
	result = audit_all();
	for (int i = 0; i < SHARDS; i++) {
		safe_unlock(&pools[i].lock);
		safe_unlock(&shards[i].lock);
	}
	return result;
}
