/*
 * The state of a server for memcached's text protocol. It is the program's arguments, so
 * a run can end between any two steps, and the next goes on from there.
 *
 * The buffers and the items are the caller's memory. The program reaches them through
 * the string functions, so nothing is pinned and the verifier has no offsets to check.
 */
#ifndef SERVER_H
#define SERVER_H

#include <anycall/program.h>

/* Descriptors from here on are turned away, which is before the usual limit of 1,024. */
#define MAX_DESCRIPTORS 1000
#define MAX_EVENTS 64
#define MAX_KEY 250
#define MAX_VALUE 65536
#define MAX_LINE 8192
#define MAX_REPLY (MAX_VALUE + 512)
#define INPUT_SIZE (MAX_LINE + MAX_VALUE + 8)
#define OUTPUT_SIZE (2 * MAX_REPLY)
#define BUCKET_SLOTS 8

/* In the store's ring, the key follows this, and then the value with its line end. */
struct item {
	int64_t expires; /* in seconds since 1970, or 0 for never */
	uint32_t flags, key_size, value_size, unused;
};

struct store {
	char __user *ring;
	uint64_t __user *index;
	uint64_t ring_size, buckets, seed;
	uint64_t head; /* the position of the next item; positions only grow */
	uint64_t first_kept; /* what lies before has been flushed */
	int64_t flush_time; /* of a delayed flush, or 0 */

	/* The latest lookup. */
	uint64_t key[MAX_KEY / 8 + 1], key_size;
	uint64_t bucket[BUCKET_SLOTS], tag;
	uint64_t __user *slot; /* the key's, or the one to give it */
	uint64_t position; /* of the item that was found; also its number for cas */
	struct item item;
};

struct connection {
	uint64_t discard; /* how many more bytes belong to a value that is dealt with */
	uint32_t start, filled; /* the input that is not yet served */
	uint32_t sent, written; /* the output that is not yet sent */
	uint32_t keys_end, line_end; /* in the input; a get is under way unless they are 0 */
	bool with_cas, closing, awaits_output;
};

/* The command that is being served. */
struct request {
	char __user *at, *end; /* the rest of its line */
	char __user *word;
	char __user *output;
	uint64_t word_size, flags, size, number;
	int64_t expires;
	bool malformed, quiet;
};

struct server {
	int listener, epoll;
	int error; /* why the loop cannot go on, or 0 */
	int serving; /* a descriptor, or -1 */
	uint32_t next_event, event_count;
	struct epoll_event events[MAX_EVENTS];
	uint64_t hits, misses;
	char __user *buffers; /* the input and the output of each descriptor */
	struct store store;
	struct request request;
	struct connection connections[MAX_DESCRIPTORS];
};

static inline char __user *input_of(const struct server *server, uint32_t fd)
{
	return server->buffers + (uint64_t)fd * (INPUT_SIZE + OUTPUT_SIZE);
}

static inline char __user *output_of(const struct server *server, uint32_t fd)
{
	return input_of(server, fd) + INPUT_SIZE;
}

#endif
