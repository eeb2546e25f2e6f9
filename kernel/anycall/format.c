// SPDX-License-Identifier: GPL-2.0
/*
 * snprintf() for programs. The kernel's own would follow any pointer that a format
 * names, cannot read user memory, and differs from the C library's in small ways.
 */
#include <linux/kernel.h>
#include <linux/uaccess.h>

#include "../core/compat.h"
#include "text.h"

struct formatter {
	struct up_run *run;
	const u64 *words, *last_word;
	u8 *at, *end;			/* in the program's buffer, or in ours for user memory */
	u64 user, user_room;		/* what is not yet written, less a byte for the NUL */
	u64 length;			/* of the whole text, whether it fits or not */
	bool to_user;
	int error;
	u8 buffer[128 + 1];
};

struct conversion {
	bool left, zeros, alternate;
	char sign;
	long width, precision;		/* the precision is negative if there is none */
	int bits;
};

static void write_out(struct formatter *out)
{
	u64 count = out->at - out->buffer;

	if (_copy_to_user(u64_to_user_ptr(out->user), out->buffer, count))
		out->error = EFAULT;
	out->user += count;
	out->at = out->buffer;
}

/* Returns whether there is room again. */
static bool make_room(struct formatter *out)
{
	u64 count = min_t(u64, out->user_room, sizeof(out->buffer) - 1);

	if (!count || out->error)
		return false;
	write_out(out);
	if (up_run_is_behind())
		up_run_catch_up(out->run);
	out->user_room -= count;
	out->end = out->buffer + count;
	return true;
}

static __always_inline bool put(struct formatter *out, u8 byte)
{
	out->length++;
	if (unlikely(out->at == out->end) && !make_room(out))
		return false;
	*out->at++ = byte;
	return true;
}

static void repeat(struct formatter *out, u8 byte, long count)
{
	while (count-- > 0) {
		if (!put(out, byte)) {
			out->length += count;
			break;
		}
	}
}

static u64 next_word(struct formatter *out)
{
	if (out->words != out->last_word)
		return *++out->words;
	out->error = EINVAL;
	return 0;
}

static void put_string(struct formatter *out, const struct conversion *how, u64 text)
{
	u64 limit = how->precision < 0 ? U64_MAX : how->precision, length;
	struct up_cursor cursor __uninitialized;
	int byte = 0;

	if (how->width && !how->left)
		repeat(out, ' ', how->width - up_text_length(out->run, text, limit));
	up_cursor_init(&cursor, out->run, text);
	for (length = 0; length < limit && (byte = up_cursor_next(&cursor)) > 0; length++)
		put(out, byte);
	if (byte < 0)
		out->error = EFAULT;
	if (how->left)
		repeat(out, ' ', how->width - length);
}

static void put_number(struct formatter *out, const struct conversion *how, int kind, u64 word)
{
	unsigned int base = kind == 'o' ? 8 : kind == 'x' || kind == 'X' ? 16 : 10;
	const char *alphabet = kind == 'X' ? "0123456789ABCDEF" : "0123456789abcdef";
	u64 value = word & GENMASK_ULL(how->bits - 1, 0);
	long count = 0, prefix_length = 0, zeros, spaces, i;
	char digits[22], prefix[2];

	if (kind == 'd' || kind == 'i') {
		s64 number = sign_extend64(word, how->bits - 1);

		value = number < 0 ? -(u64)number : number;
		if (number < 0 || how->sign)
			prefix[prefix_length++] = number < 0 ? '-' : how->sign;
	} else if (how->alternate && base == 16 && value) {
		prefix[prefix_length++] = '0';
		prefix[prefix_length++] = kind;
	}
	for (; value; value /= base)
		digits[count++] = alphabet[value % base];

	zeros = max((how->precision < 0 ? 1 : how->precision) - count,
		    (long)(how->alternate && base == 8));
	spaces = max(how->width - prefix_length - zeros - count, 0L);
	if (how->zeros && !how->left && how->precision < 0) {
		zeros += spaces;
		spaces = 0;
	}
	repeat(out, ' ', how->left ? 0 : spaces);
	for (i = 0; i < prefix_length; i++)
		put(out, prefix[i]);
	repeat(out, '0', zeros);
	while (count)
		put(out, digits[--count]);
	repeat(out, ' ', how->left ? spaces : 0);
}

/* Reads a width or a precision that starts with @byte, and gives the byte after it. */
static int read_count(struct formatter *out, struct up_cursor *format, int byte, long *count)
{
	if (byte == '*') {
		*count = (int)next_word(out);
		return up_cursor_next(format);
	}
	for (*count = 0; byte >= '0' && byte <= '9'; byte = up_cursor_next(format))
		*count = min_t(long, *count * 10 + byte - '0', INT_MAX);
	return byte;
}

/* Reads what follows a percent sign, and gives the conversion's letter. */
static int read_conversion(struct formatter *out, struct up_cursor *format, struct conversion *how)
{
	int byte;

	for (;;) {
		byte = up_cursor_next(format);
		if (byte == '-')
			how->left = true;
		else if (byte == '0')
			how->zeros = true;
		else if (byte == '#')
			how->alternate = true;
		else if (byte == '+' || byte == ' ')
			how->sign = how->sign == '+' ? '+' : byte;
		else
			break;
	}
	byte = read_count(out, format, byte, &how->width);
	how->left |= how->width < 0;
	how->width = abs(how->width);
	if (byte == '.')
		byte = read_count(out, format, up_cursor_next(format), &how->precision);
	for (;; byte = up_cursor_next(format)) {
		if (byte == 'h')
			how->bits = how->bits == 16 ? 8 : 16;
		else if (byte == 'l' || byte == 'z' || byte == 'j' || byte == 't')
			how->bits = 64;
		else
			return byte;
	}
}

/* A pointer to the program's memory is an address in the kernel, so it shows as 0. */
static u64 without_kernel_address(u64 word)
{
	/* The top bit tells only what kind of pointer the program took it for. */
	word &= S64_MAX;
	return word < TASK_SIZE_MAX ? word : 0;
}

static void convert(struct formatter *out, struct up_cursor *format)
{
	struct conversion how = { .precision = -1, .bits = 32 };
	int kind = read_conversion(out, format, &how);

	switch (kind) {
	case '%':
		put(out, '%');
		break;
	case 'c':
		repeat(out, ' ', how.left ? 0 : how.width - 1);
		put(out, next_word(out));
		repeat(out, ' ', how.left ? how.width - 1 : 0);
		break;
	case 's':
		put_string(out, &how, next_word(out));
		break;
	case 'p':
		how.alternate = true;
		how.bits = 64;
		put_number(out, &how, 'x', without_kernel_address(next_word(out)));
		break;
	case 'd':
	case 'i':
	case 'o':
	case 'u':
	case 'x':
	case 'X':
		put_number(out, &how, kind, next_word(out));
		break;
	default:
		out->error = EINVAL;
	}
}

/* The first of the @count words is the format's address, and the rest are its arguments. */
long up_format(struct up_run *run, struct up_destination to, const u64 *words, u32 count)
{
	struct formatter out __uninitialized;
	struct up_cursor format __uninitialized;
	u64 room = to.size ? to.size - 1 : 0;
	int byte = 0;

	out.run = run;
	out.words = words;
	out.last_word = words + count - 1;
	out.to_user = !to.own;
	out.user = to.user;
	out.at = to.own ?: out.buffer;
	out.end = out.at + (to.own ? room : min_t(u64, room, sizeof(out.buffer) - 1));
	out.user_room = room - (out.end - out.at);
	out.length = 0;
	out.error = 0;

	up_cursor_init(&format, run, words[0]);
	while (!out.error && (byte = up_cursor_next(&format)) > 0) {
		if (byte == '%')
			convert(&out, &format);
		else
			put(&out, byte);
	}
	if (to.size)
		*out.at++ = 0;
	if (to.size && out.to_user)
		write_out(&out);
	if (byte < 0)
		out.error = EFAULT;
	if (out.length > INT_MAX)
		out.error = EOVERFLOW;
	return out.error ? up_text_fail(run, out.error) : out.length;
}
