/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/*
 * printf() and its like, for the BPF build of <anycall/program.h>.
 *
 * They have the conversions d i o u x X c s p and %, with flags, widths, precisions
 * and lengths, for up to 12 arguments. %s takes either kind of pointer. Nothing is
 * buffered: each print is one write() of less than 8,192 bytes, or fails with EOVERFLOW.
 * Formatting into the program's own memory gives 0, and not -1, when it fails and sets errno.
 *
 * So that no caller learns an address in the kernel, the format cannot be a __user pointer,
 * and %p gives 0 for the program's own memory.
 */
#ifndef ANYCALL_STDIO_H
#define ANYCALL_STDIO_H

#define EOF (-1)
#define ANYCALL_MAX_LENGTH_ (1 << 26)

/* A stream is only its descriptor. */
typedef struct anycall_stream_ FILE;
#define stdout ((FILE *)STDOUT_FILENO)
#define stderr ((FILE *)STDERR_FILENO)
#define fileno(stream) ((int)(long)(stream))

ANYCALL_INLINE int fflush(FILE *stream __attribute__((unused)))
{
	return 0;
}

ANYCALL_EITHER_ uint64_t anycall_word_(long number)
{
	return number;
}

ANYCALL_EITHER_ uint64_t anycall_word_(const void *pointer)
{
	return anycall_address_(pointer);
}

ANYCALL_EITHER_ uint64_t anycall_word_(const void __user *pointer)
{
	return anycall_address_(pointer);
}

#define ANYCALL_WORD_(value)                                                                   \
	({                                                                                     \
		_Static_assert(__builtin_classify_type(value) != __builtin_classify_type(0.0), \
			       "a program has no floating point");                             \
		anycall_word_(ANYCALL_TYPED_(value));                                          \
	})
#define ANYCALL_WORDS_1_(first) ANYCALL_WORD_(first)
#define ANYCALL_WORDS_2_(first, ...) ANYCALL_WORD_(first), ANYCALL_WORDS_1_(__VA_ARGS__)
#define ANYCALL_WORDS_3_(first, ...) ANYCALL_WORD_(first), ANYCALL_WORDS_2_(__VA_ARGS__)
#define ANYCALL_WORDS_4_(first, ...) ANYCALL_WORD_(first), ANYCALL_WORDS_3_(__VA_ARGS__)
#define ANYCALL_WORDS_5_(first, ...) ANYCALL_WORD_(first), ANYCALL_WORDS_4_(__VA_ARGS__)
#define ANYCALL_WORDS_6_(first, ...) ANYCALL_WORD_(first), ANYCALL_WORDS_5_(__VA_ARGS__)
#define ANYCALL_WORDS_7_(first, ...) ANYCALL_WORD_(first), ANYCALL_WORDS_6_(__VA_ARGS__)
#define ANYCALL_WORDS_8_(first, ...) ANYCALL_WORD_(first), ANYCALL_WORDS_7_(__VA_ARGS__)
#define ANYCALL_WORDS_9_(first, ...) ANYCALL_WORD_(first), ANYCALL_WORDS_8_(__VA_ARGS__)
#define ANYCALL_WORDS_10_(first, ...) ANYCALL_WORD_(first), ANYCALL_WORDS_9_(__VA_ARGS__)
#define ANYCALL_WORDS_11_(first, ...) ANYCALL_WORD_(first), ANYCALL_WORDS_10_(__VA_ARGS__)
#define ANYCALL_WORDS_12_(first, ...) ANYCALL_WORD_(first), ANYCALL_WORDS_11_(__VA_ARGS__)
#define ANYCALL_WORDS_13_(first, ...) ANYCALL_WORD_(first), ANYCALL_WORDS_12_(__VA_ARGS__)
#define ANYCALL_WORDS_OF_(a, b, c, d, e, f, g, h, i, j, k, l, m, count, ...) ANYCALL_WORDS_##count##_
#define ANYCALL_WORDS_(...) \
	ANYCALL_WORDS_OF_(__VA_ARGS__, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0)(__VA_ARGS__)

ANYCALL_EITHER_ int anycall_format_(char __user *to, size_t size, size_t room __attribute__((unused)),
				    uint64_t *words, size_t words_size)
{
	return up_anycall_format_user((uint64_t)to, size, words, words_size);
}

ANYCALL_EITHER_ int anycall_format_(char *to, size_t size, size_t room, uint64_t *words,
				    size_t words_size)
{
	struct anycall_window_ window;
	long length;

	/* Newer verifiers refuse the NULL of snprintf(NULL, 0, ...). */
	if (__builtin_constant_p(size) && !size)
		return up_anycall_format_user(0, 0, words, words_size);
	window = anycall_window_(to, size, room);
	length = up_anycall_format(window.base, window.end, window.offset, words, words_size);
	/* The verifier lets a sum of such lengths be an offset only if none is negative or huge. */
	return anycall_least_(length & ~(length >> 63), ANYCALL_MAX_LENGTH_);
}

/* Never called. It has the compiler check the arguments against the format. */
__attribute__((format(printf, 1, 2))) void anycall_check_format_(const char *format, ...);

#define ANYCALL_FORMAT_(to, size, room, ...)                                             \
	({                                                                               \
		uint64_t words_[] = { ANYCALL_WORDS_(__VA_ARGS__) };                     \
		if (0)                                                                   \
			anycall_check_format_(__VA_ARGS__);                              \
		anycall_format_(ANYCALL_TYPED_(to), size, room, words_, sizeof(words_)); \
	})

#define snprintf(to, size, ...) ANYCALL_FORMAT_(to, size, ANYCALL_SIZE_(to), __VA_ARGS__)
#define ANYCALL_UNLIMITED_(to, room, ...) \
	ANYCALL_FORMAT_(to, anycall_capacity_(to, room), room, __VA_ARGS__)
#define sprintf(to, ...)                                                      \
	({                                                                    \
		__auto_type printed_ = (to);                                  \
		ANYCALL_UNLIMITED_(printed_, ANYCALL_SIZE_(to), __VA_ARGS__); \
	})

#define ANYCALL_PRINT_SIZE_ (2 * ANYCALL_SLOT_SIZE_)

/* Writes the text that has been formatted into the scratch area's slots. */
ANYCALL_INLINE int anycall_print_(int fd, int length)
{
	if ((unsigned int)length >= ANYCALL_PRINT_SIZE_)
		return length < 0 ? -1 : anycall_fail_(EOVERFLOW);
	return syscall(__NR_write, fd, anycall_slot_(0), length);
}

#define dprintf(fd, ...) \
	anycall_print_(fd, snprintf((char __user *)anycall_slot_(0), ANYCALL_PRINT_SIZE_, __VA_ARGS__))
#define fprintf(stream, ...) dprintf(fileno(stream), __VA_ARGS__)
#define printf(...) dprintf(STDOUT_FILENO, __VA_ARGS__)
#define fputs(text, stream) fprintf(stream, "%s", text)
#define puts(text) printf("%s\n", text)
#define perror(text) ((void)fprintf(stderr, "%s: %s\n", text, strerror(errno)))

ANYCALL_INLINE int fputc(int c, FILE *stream)
{
	return fprintf(stream, "%c", c) < 0 ? EOF : (unsigned char)c;
}

#define putc(c, stream) fputc(c, stream)
#define putchar(c) fputc(c, stdout)

#endif
