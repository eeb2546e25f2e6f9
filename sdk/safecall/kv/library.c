// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * The cache's entry points. kv.h has the rules.
 *
 * A value is copied with the lock released, to or from an item that the call holds and that no one
 * changes. So a caller who stalls, dies or gives a bad buffer delays no other, and shows no other
 * half a value.
 */
#include "store.h"

SAFE_LIBRARY(kv, 1);

#define ROOT 0

static struct safe_lock lock;

struct operation {
	struct kv_request request;
	struct key key;
	uint32_t caller;
	struct account *account;
	uint32_t bucket;
	ref item; /* the key's, or 0 */
};

static long read_request(struct operation *op, const struct kv_request *callers, uint32_t flags)
{
	long error = safe_read(&op->request, callers, sizeof(*callers));

	if (error)
		return error;
	if (!op->request.key_size || (op->request.flags & ~flags))
		return -EINVAL;
	if (op->request.key_size > KV_MAX_KEY)
		return -E2BIG;
	op->caller = safe_user();
	if (op->request.owner == KV_SELF)
		op->request.owner = op->caller;
	op->key.size = op->request.key_size;
	return safe_read(op->key.bytes, op->request.key, op->key.size);
}

static bool may(const struct account *account, uint32_t user, uint32_t right)
{
	if (account->user == user)
		return true;
	for (int i = 0; i < KV_MAX_GUESTS; i++)
		if (account->guests[i].user == user && (account->guests[i].rights & right))
			return true;
	return false;
}

/* With the lock held. */
static long look_up(struct operation *op, uint32_t right)
{
	bool own = op->request.owner == op->caller;

	op->account = find_account(op->request.owner, own);
	if (!op->account || !may(op->account, op->caller, right))
		return own ? -ENOSPC : -EPERM;
	op->bucket = bucket_for(op->account, &op->key);
	op->item = find_item(op->account, op->bucket, op->key.bytes, op->key.size);
	return 0;
}

static long copy_value(ref chunk, char *callers, size_t size, bool in)
{
	size_t skip = sizeof(struct item) + item_at(chunk)->key_size;
	long error = 0;

	for (; size && !error; chunk = chunks[chunk].next, skip = 0) {
		size_t part = size < PAYLOAD - skip ? size : PAYLOAD - skip;
		char *ours = chunks[chunk].bytes + skip;

		error = in ? safe_read(ours, callers, part) : safe_write(callers, ours, part);
		callers += part;
		size -= part;
	}
	return error;
}

/* Returns the value's size, having copied as much of it as there is room for. */
SAFE_ENTRY(get, const struct kv_request *request)
{
	struct operation op;
	long error = read_request(&op, request, 0);
	size_t size, room;

	if (error)
		return error;
	safe_lock(&lock);
	error = look_up(&op, KV_READ) ?: op.item ? 0 : -ENODATA;
	if (!error) {
		item_at(op.item)->holds++;
		leave_order(op.account, item_at(op.item));
		become_newest(op.account, op.item);
	}
	safe_unlock(&lock);
	if (error)
		return error;

	size = item_at(op.item)->value_size;
	room = op.request.value_size;
	error = copy_value(op.item, op.request.value, size < room ? size : room, false);
	safe_lock(&lock);
	release(op.item);
	safe_unlock(&lock);
	return error ?: (long)size;
}

/* The value that is being replaced does not count against the quota. */
static long make_room(struct operation *op)
{
	struct account *account = op->account;
	uint32_t needed = chunks_for(op->key.size, op->request.value_size);
	uint64_t allowed = account->quota / KV_CHUNK;

	if (needed > allowed)
		return -EDQUOT;
	if (op->item)
		allowed += chunks_of(op->item);
	while (account->chunks + needed > allowed || needed > free_chunks) {
		ref victim = account->oldest;

		if (victim && victim == op->item)
			victim = item_at(victim)->newer;
		if (!victim || !(op->request.flags & KV_EVICT))
			return account->chunks + needed > allowed ? -EDQUOT : -ENOSPC;
		remove_item(account, victim);
	}
	return 0;
}

/* If it fails, the key keeps its old value. */
SAFE_ENTRY(set, const struct kv_request *request)
{
	struct operation op;
	long error = read_request(&op, request, KV_EVICT);
	ref item = 0;

	if (error)
		return error;
	if (op.request.value_size > KV_MAX_VALUE)
		return -E2BIG;
	safe_lock(&lock);
	error = look_up(&op, KV_WRITE) ?: make_room(&op);
	if (!error)
		item = new_item(op.account, op.bucket, &op.key, op.request.value_size);
	safe_unlock(&lock);
	if (error)
		return error;

	error = copy_value(item, op.request.value, op.request.value_size, true);
	safe_lock(&lock);
	/* The copy may have outlasted a guest's right. */
	if (!error && !may(op.account, op.caller, KV_WRITE))
		error = -EPERM;
	if (error)
		release(item);
	else
		publish(op.account, item);
	safe_unlock(&lock);
	return error;
}

SAFE_ENTRY(delete, const struct kv_request *request)
{
	struct operation op;
	long error = read_request(&op, request, 0);

	if (error)
		return error;
	safe_lock(&lock);
	error = look_up(&op, KV_WRITE) ?: op.item ? 0 : -ENODATA;
	if (!error)
		remove_item(op.account, op.item);
	safe_unlock(&lock);
	return error;
}

static long set_rights(struct account *account, uint32_t guest, uint32_t rights)
{
	int place = -1;

	for (int i = 0; i < KV_MAX_GUESTS; i++) {
		if (account->guests[i].user == guest)
			account->guests[i].rights = 0;
		if (!account->guests[i].rights)
			place = i;
	}
	if (place < 0)
		return rights ? -ENOSPC : 0;
	account->guests[place].user = guest;
	account->guests[place].rights = rights;
	return 0;
}

/* Sets what another user may do in the caller's space: KV_READ, KV_WRITE, both or neither. */
SAFE_ENTRY(share, uint32_t guest, uint32_t rights)
{
	uint32_t caller = safe_user();
	struct account *account;
	long error;

	if (rights & ~(KV_READ | KV_WRITE) || guest == KV_SELF)
		return -EINVAL;
	safe_lock(&lock);
	account = find_account(caller, true);
	error = account ? set_rights(account, guest, rights) : -ENOSPC;
	safe_unlock(&lock);
	return error;
}

/* For root. A quota below what is in use drops nothing. */
SAFE_ENTRY(set_quota, uint32_t user, uint64_t bytes)
{
	struct account *account;

	if (safe_user() != ROOT)
		return -EPERM;
	safe_lock(&lock);
	account = find_account(user == KV_SELF ? ROOT : user, true);
	if (account)
		account->quota = bytes;
	safe_unlock(&lock);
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
	safe_lock(&lock);
	account = find_account(user, false);
	if (account)
		ours = (struct kv_usage){ account->keys, (uint64_t)account->chunks * KV_CHUNK,
					  account->quota };
	safe_unlock(&lock);
	return safe_write(usage, &ours, sizeof(ours));
}

static uint32_t chain_length(ref chunk)
{
	uint32_t length = 0;

	for (; chunk && length < CHUNKS; chunk = chunks[chunk].next)
		length++;
	return length;
}

/* How many calls' holds the account shows, or -EUCLEAN. */
static long audit_account(const struct account *account)
{
	uint32_t keys = 0, listed = 0;
	long held = 0;

	for (ref at = account->newest; at && keys <= account->keys; at = item_at(at)->older, keys++) {
		const struct item *item = item_at(at);

		if (find_item(account, item->bucket, key_of(at), item->key_size) != at ||
		    chain_length(at) != chunks_of(at))
			return -EUCLEAN;
		listed += chunks_of(at);
		held += item->holds - 1;
	}
	if (keys != account->keys || listed > account->chunks)
		return -EUCLEAN;
	return held + (listed < account->chunks);
}

/* For root: walks everything. -EUCLEAN if it does not add up, -EBUSY if a call holds an item. */
SAFE_ENTRY(audit, void)
{
	uint32_t charged = 0;
	bool busy = false, sound = true;

	if (safe_user() != ROOT)
		return -EPERM;
	safe_lock(&lock);
	for (int i = 0; i < KV_MAX_USERS; i++) {
		long held = audit_account(&accounts[i]);

		sound &= held >= 0;
		busy |= held > 0;
		charged += accounts[i].chunks;
	}
	sound &= charged + chain_length(freed) == last_touched && charged + free_chunks == CHUNKS - 1;
	safe_unlock(&lock);
	return !sound ? -EUCLEAN : busy ? -EBUSY : 0;
}
