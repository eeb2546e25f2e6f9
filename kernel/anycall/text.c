// SPDX-License-Identifier: GPL-2.0
/* Searching, comparing, parsing and copying, as <string.h> and strtol() do in the C locale. */
#include <linux/bitmap.h>
#include <linux/overflow.h>
#include <linux/uaccess.h>

#include "../core/compat.h"
#include "text.h"

#define MAX_BASE	36
#define PIECE_SIZE	256

/* The kernel's own tolower() and isspace() are for Latin-1. */
static int lower(int byte)
{
	return byte >= 'A' && byte <= 'Z' ? byte + 'a' - 'A' : byte;
}

static bool is_space(int byte)
{
	return byte == ' ' || (byte >= '\t' && byte <= '\r');
}

static unsigned int digit_value(int byte)
{
	if (byte >= '0' && byte <= '9')
		return byte - '0';
	byte = lower(byte);
	return byte >= 'a' && byte <= 'z' ? byte - 'a' + 10 : MAX_BASE;
}

long up_text_length(struct up_run *run, u64 text, u64 limit)
{
	struct up_cursor cursor __uninitialized;
	u64 length = 0;

	up_cursor_init(&cursor, run, text);
	while (length < limit && up_cursor_next(&cursor) > 0)
		length++;
	return length;
}

/* Gives the offset, or -1. */
long up_text_find_byte(struct up_run *run, u64 text, u64 limit, u8 wanted, u64 flags)
{
	int least = flags & UP_TEXT_STRING ? 1 : 0;
	struct up_cursor cursor __uninitialized;
	long found = -1;
	u64 offset;

	up_cursor_init(&cursor, run, text);
	for (offset = 0; offset < limit; offset++) {
		int byte = up_cursor_next(&cursor);

		if (byte == wanted) {
			found = offset;
			if (!(flags & UP_TEXT_LAST))
				break;
		}
		if (byte < least)
			break;
	}
	return found;
}

/* Text that cannot be read is equal to nothing. */
long up_text_compare(struct up_run *run, u64 left, u64 right, u64 limit, u64 flags)
{
	struct up_cursor first __uninitialized, second __uninitialized;

	up_cursor_init(&first, run, left);
	up_cursor_init(&second, run, right);
	while (limit--) {
		int a = up_cursor_next(&first), b = up_cursor_next(&second);

		if (a < 0 || b < 0)
			return -1;
		if (a != b && (!(flags & UP_TEXT_FOLD) || lower(a) != lower(b)))
			return flags & UP_TEXT_FOLD ? lower(a) - lower(b) : a - b;
		if (!a && (flags & UP_TEXT_STRING))
			break;
	}
	return 0;
}

long up_text_find_string(struct up_run *run, u64 text, u64 wanted)
{
	struct up_cursor cursor __uninitialized;
	int first, byte;
	long offset, length;

	up_cursor_init(&cursor, run, wanted);
	first = up_cursor_next(&cursor);
	if (first <= 0)
		return first;
	length = up_text_length(run, wanted, U64_MAX);
	up_cursor_init(&cursor, run, text);
	for (offset = 0; (byte = up_cursor_next(&cursor)) > 0; offset++)
		if (byte == first &&
		    !up_text_compare(run, text + offset, wanted, length, UP_TEXT_STRING))
			return offset;
	return -1;
}

/* Counts the first bytes that are all in the string @set, or all outside it. */
long up_text_span(struct up_run *run, u64 text, u64 set, bool inside)
{
	struct up_cursor cursor __uninitialized;
	DECLARE_BITMAP(members, 256) = {};
	long length = 0;
	int byte;

	up_cursor_init(&cursor, run, set);
	while ((byte = up_cursor_next(&cursor)) > 0)
		__set_bit(byte, members);
	up_cursor_init(&cursor, run, text);
	while ((byte = up_cursor_next(&cursor)) > 0 && test_bit(byte, members) == inside)
		length++;
	return length;
}

/* @length is how many bytes the number took, and 0 if there was none. */
u64 up_text_parse(struct up_run *run, u64 text, u64 base, bool is_signed, u64 *length)
{
	struct up_cursor cursor __uninitialized;
	bool negative, overflow = false;
	u64 value = 0, taken = 0, most;
	int byte;

	*length = 0;
	if (base == 1 || base > MAX_BASE) {
		up_text_fail(run, EINVAL);
		return 0;
	}
	up_cursor_init(&cursor, run, text);
	while (is_space(byte = up_cursor_next(&cursor)))
		taken++;
	negative = byte == '-';
	if (negative || byte == '+') {
		byte = up_cursor_next(&cursor);
		taken++;
	}
	if (byte == '0' && (!base || base == 16)) {
		/* If no digit follows an x, the number is this zero. */
		*length = ++taken;
		byte = up_cursor_next(&cursor);
		if (lower(byte) == 'x') {
			byte = up_cursor_next(&cursor);
			taken++;
			base = 16;
		}
		base = base ?: 8;
	}
	for (base = base ?: 10; digit_value(byte) < base; byte = up_cursor_next(&cursor)) {
		overflow |= check_mul_overflow(value, base, &value);
		overflow |= check_add_overflow(value, (u64)digit_value(byte), &value);
		*length = ++taken;
	}
	most = is_signed ? (u64)S64_MAX + negative : U64_MAX;
	if (!overflow && value <= most)
		return negative ? -value : value;
	up_text_fail(run, ERANGE);
	return most;
}

static const void *own_source(struct up_run *run, u64 from, u64 size)
{
	u64 room;
	const void *bytes = up_own_bytes(run, from, &room);

	return room >= size ? bytes : NULL;
}

/* A failure leaves zeros, and not stale stack. */
long up_text_move_own(struct up_run *run, void *to, u64 from, u64 size)
{
	if (up_address_is_own(from)) {
		const void *bytes = own_source(run, from, size);

		if (bytes) {
			memmove(to, bytes, size);
			return 0;
		}
		memset(to, 0, size);
	} else if (!_copy_from_user(to, u64_to_user_ptr(from), size)) {
		return 0;
	}
	return up_text_fail(run, EFAULT);
}

long up_text_move_user(struct up_run *run, u64 to, u64 from, u64 size)
{
	bool backwards = to - from < size;
	u8 piece[PIECE_SIZE] __uninitialized;
	u64 done, count;

	if (size && up_address_is_own(from)) {
		const void *bytes = own_source(run, from, size);

		if (!bytes || _copy_to_user(u64_to_user_ptr(to), bytes, size))
			return up_text_fail(run, EFAULT);
		return 0;
	}
	for (done = 0; done < size; done += count) {
		u64 offset;

		count = min_t(u64, size - done, sizeof(piece));
		offset = backwards ? size - done - count : done;
		if (_copy_from_user(piece, u64_to_user_ptr(from + offset), count) ||
		    _copy_to_user(u64_to_user_ptr(to + offset), piece, count))
			return up_text_fail(run, EFAULT);
		if (up_run_is_behind())
			up_run_catch_up(run);
	}
	return 0;
}

long up_text_fill_user(struct up_run *run, u64 to, u8 byte, u64 size)
{
	u8 piece[PIECE_SIZE] __uninitialized;
	u64 done, count;

	memset(piece, byte, sizeof(piece));
	for (done = 0; done < size; done += count) {
		count = min_t(u64, size - done, sizeof(piece));
		if (_copy_to_user(u64_to_user_ptr(to + done), piece, count))
			return up_text_fail(run, EFAULT);
		if (up_run_is_behind())
			up_run_catch_up(run);
	}
	return 0;
}
