/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* Walks the whole cache, and checks that it adds up. */
#ifndef UNDERPASS_KV_AUDIT_H
#define UNDERPASS_KV_AUDIT_H

#include "store.h"

struct findings {
	uint32_t listed; /* chunks of the items that are in the table */
	bool damaged, busy;
};

static uint32_t chain_length(ref chunk)
{
	uint32_t length = 0;

	for (; chunk && length < CHUNKS; chunk = chunks[chunk].next)
		length++;
	return length;
}

static bool is_in_its_bucket(ref first)
{
	ref at = *bucket_at(item_at(first)->bucket);

	for (uint32_t steps = 0; at && at != first && steps < CHUNKS; steps++)
		at = item_at(at)->in_bucket;
	return at == first;
}

static void audit_account(uint32_t number, struct findings *findings)
{
	const struct account *account = &accounts[number];
	uint32_t keys = 0, listed = 0;

	for (int i = 0; i < SHARDS; i++) {
		ref at = shards[i].orders[number].newest;

		for (; at && keys <= account->keys; at = item_at(at)->older, keys++) {
			findings->damaged |= !is_in_its_bucket(at) || item_at(at)->account != number ||
					     chain_length(at) != chunks_of(at);
			findings->busy |= load(item_at(at)->holds) > 1;
			listed += chunks_of(at);
		}
	}
	findings->damaged |= keys != account->keys || listed > load(account->chunks);
	findings->busy |= listed < load(account->chunks);
	findings->listed += listed;
}

/* With every lock. A chunk that is neither in the table nor in a pool is a call's, and reserved. */
static long audit_all(void)
{
	struct findings findings = { 0 };
	uint32_t outside = CHUNKS - 1;

	for (int i = 0; i < KV_MAX_USERS; i++)
		audit_account(i, &findings);
	for (int i = 0; i < SHARDS; i++)
		outside -= chain_length(pools[i].freed) + CHUNKS / SHARDS - pools[i].touched;
	/* Chunk 0 has been counted as free. */
	outside += !pools[0].touched;
	if (findings.damaged || outside < findings.listed || outside > load(reserved))
		return -EUCLEAN;
	return findings.busy || findings.listed < load(reserved) ? -EBUSY : 0;
}

#endif
