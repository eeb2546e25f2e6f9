/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The C library's string functions, which a verifier cannot follow as BPF loops.
 *
 * They read by address. One with its top bit clear is in user memory. Any other must lie in
 * what the program can read anyway: its stack, its arguments, its mappings or its globals.
 * They write the program's memory only where the verifier has checked the buffer.
 * A bad address leaves EFAULT in the program's errno.
 */
#ifndef UP_ANYCALL_TEXT_H
#define UP_ANYCALL_TEXT_H

#include "run.h"

/* sdk/anycall has the same flags. */
#define UP_TEXT_STRING		1	/* a NUL ends it */
#define UP_TEXT_LAST		2	/* find the last match */
#define UP_TEXT_FOLD		4	/* compare without regard to case */

/* Reads bytes in order, from either kind of memory. */
struct up_cursor {
	struct up_run *run;
	const u8 *at, *end;
	u64 next;			/* the address of the byte after @end */
	u8 buffer[64];
};

/* Where text goes: to @own unless that is NULL, and else to @user. */
struct up_destination {
	u8 *own;
	u64 user, size;
};

/* cursor.c */
int up_cursor_refill(struct up_cursor *cursor);
const void *up_own_bytes(struct up_run *run, u64 address, u64 *room);

static inline bool up_address_is_own(u64 address)
{
	return (s64)address < 0;
}

static inline long up_text_fail(struct up_run *run, int error)
{
	run->error = error;
	return -1;
}

static inline void up_cursor_init(struct up_cursor *cursor, struct up_run *run, u64 address)
{
	cursor->run = run;
	cursor->at = NULL;
	cursor->end = NULL;
	cursor->next = address;
}

/* Gives -1 at a bad address. Does not return if a signal kills the thread. */
static __always_inline int up_cursor_next(struct up_cursor *cursor)
{
	return likely(cursor->at != cursor->end) ? *cursor->at++ : up_cursor_refill(cursor);
}

/* text.c */
long up_text_length(struct up_run *run, u64 text, u64 limit);
long up_text_find_byte(struct up_run *run, u64 text, u64 limit, u8 wanted, u64 flags);
long up_text_find_string(struct up_run *run, u64 text, u64 wanted);
long up_text_span(struct up_run *run, u64 text, u64 set, bool inside);
long up_text_compare(struct up_run *run, u64 left, u64 right, u64 limit, u64 flags);
u64 up_text_parse(struct up_run *run, u64 text, u64 base, bool is_signed, u64 *length);
long up_text_move_own(struct up_run *run, void *to, u64 from, u64 size);
long up_text_move_user(struct up_run *run, u64 to, u64 from, u64 size);
long up_text_fill_user(struct up_run *run, u64 to, u8 byte, u64 size);

/* format.c */
long up_format(struct up_run *run, struct up_destination to, const u64 *words, u32 count);

#endif
