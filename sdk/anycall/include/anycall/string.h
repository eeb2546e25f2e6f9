/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/*
 * <string.h> and <ctype.h>, for the BPF build of <anycall/program.h>.
 *
 * Each takes either kind of pointer, and a pointer that it returns is of the same kind.
 * A bad pointer ends the string there, and leaves EFAULT in errno. A length is at most 2^28.
 */
#ifndef ANYCALL_STRING_H
#define ANYCALL_STRING_H

/* Up to this many bytes, clang copies and fills without a call. */
#define ANYCALL_IS_SHORT_(size) (__builtin_constant_p(size) && (size) <= 128)

ANYCALL_EITHER_ void __user *anycall_move_(void __user *to, uint64_t from, size_t size,
					   size_t room __attribute__((unused)))
{
	up_anycall_move_user((uint64_t)to, size, from);
	return to;
}

ANYCALL_EITHER_ void *anycall_move_(void *to, uint64_t from, size_t size, size_t room)
{
	struct anycall_window_ window = anycall_window_(to, size, room);

	up_anycall_move(window.base, window.end, window.offset, from);
	return to;
}

ANYCALL_EITHER_ void __user *anycall_fill_(void __user *to, int byte, size_t size,
					   size_t room __attribute__((unused)))
{
	up_anycall_fill_user((uint64_t)to, size, byte);
	return to;
}

ANYCALL_EITHER_ void *anycall_fill_(void *to, int byte, size_t size, size_t room)
{
	struct anycall_window_ window = anycall_window_(to, size, room);

	up_anycall_fill(window.base, window.end, window.offset, byte);
	return to;
}

/* A copy stays inside an array that is named, but may cover several members of a structure. */
#define ANYCALL_IS_ARRAY_(to) \
	!__builtin_types_compatible_p(__typeof__(to), __typeof__(ANYCALL_TYPED_(to)))
#define ANYCALL_ROOM_(to)                      \
	ANYCALL_BY_KIND_(to, ANYCALL_UNKNOWN_, \
			 __builtin_object_size((const void *)(to), ANYCALL_IS_ARRAY_(to)))

#define memmove(to, from, size)                                                       \
	({                                                                            \
		size_t moved_ = (size);                                               \
		anycall_move_(to, anycall_source_(from, moved_, ANYCALL_ROOM_(from)), \
			      moved_, ANYCALL_ROOM_(to));                             \
	})

#define memcpy(to, from, size)                                                                       \
	__builtin_choose_expr(ANYCALL_IS_USER_(to) || ANYCALL_IS_USER_(from),                        \
			      memmove(to, from, size),                                               \
			      ANYCALL_IS_SHORT_(size) ?                                              \
				      __builtin_memcpy(ANYCALL_OWN_(to), ANYCALL_OWN_(from), size) : \
				      ANYCALL_OWN_(memmove(to, from, size)))

#define memset(to, byte, size)                                                    \
	ANYCALL_BY_KIND_(to, anycall_fill_(to, byte, size, 0),                    \
			 ANYCALL_IS_SHORT_(size) ?                                \
				 __builtin_memset(ANYCALL_OWN_(to), byte, size) : \
				 anycall_fill_(ANYCALL_OWN_(to), byte, size, ANYCALL_ROOM_(to)))

/* For a branch that must compile, but is not chosen for a user pointer. */
#define ANYCALL_OWN_(pointer) ANYCALL_BY_KIND_(pointer, (char *)1, pointer)

ANYCALL_INLINE size_t anycall_length_(uint64_t text, size_t limit)
{
	return anycall_least_(up_anycall_length(text, limit), limit);
}

ANYCALL_INLINE size_t anycall_longest_(size_t size)
{
	return size == ANYCALL_UNKNOWN_ ? ANYCALL_MAX_OFFSET_ : size - 1;
}

/* The length of a literal is a constant. */
#define strlen(text)                                                                        \
	__builtin_choose_expr(__builtin_constant_p(__builtin_strlen((const char *)(text))), \
			      __builtin_strlen((const char *)(text)),                       \
			      anycall_length_(anycall_address_(text),                       \
					      anycall_longest_(ANYCALL_SIZE_(text))))
#define strnlen(text, limit) anycall_length_(anycall_address_(text), limit)

#define ANYCALL_COMPARE_(left, right, limit, flags) \
	((int)up_anycall_compare(anycall_address_(left), anycall_address_(right), limit, flags))

#define memcmp(left, right, size) ANYCALL_COMPARE_(left, right, size, 0)
#define strncmp(left, right, limit) ANYCALL_COMPARE_(left, right, limit, ANYCALL_STRING_)
#define strcmp(left, right) strncmp(left, right, SIZE_MAX)
#define strncasecmp(left, right, limit) \
	ANYCALL_COMPARE_(left, right, limit, ANYCALL_STRING_ | ANYCALL_FOLD_)
#define strcasecmp(left, right) strncasecmp(left, right, SIZE_MAX)

/* The search names the text's address as start_, and gives an offset. */
#define ANYCALL_SEARCH_(text, search)                                \
	({                                                           \
		__auto_type searched_ = (text);                      \
		uint64_t start_ = anycall_address_(searched_);       \
		anycall_at_(searched_, ANYCALL_SIZE_(text), search); \
	})

#define ANYCALL_FIND_(text, limit, byte, flags) \
	ANYCALL_SEARCH_(text, up_anycall_find_byte(start_, limit, byte, flags))

#define memchr(bytes, byte, size) \
	((ANYCALL_VOID_(bytes))ANYCALL_FIND_(bytes, size, byte, 0))
#define memrchr(bytes, byte, size) \
	((ANYCALL_VOID_(bytes))ANYCALL_FIND_(bytes, size, byte, ANYCALL_LAST_))
#define ANYCALL_VOID_(pointer) __typeof__(ANYCALL_BY_KIND_(pointer, (void __user *)0, (void *)0))
#define strchr(text, byte) ANYCALL_FIND_(text, ANYCALL_SIZE_(text), byte, ANYCALL_STRING_)
#define strrchr(text, byte) \
	ANYCALL_FIND_(text, ANYCALL_SIZE_(text), byte, ANYCALL_STRING_ | ANYCALL_LAST_)
#define strstr(text, wanted) \
	ANYCALL_SEARCH_(text, up_anycall_find_string(start_, anycall_address_(wanted)))

#define ANYCALL_SPAN_(text, set, inside)                                                       \
	anycall_least_(up_anycall_span(anycall_address_(text), anycall_address_(set), inside), \
		       anycall_longest_(ANYCALL_SIZE_(text)))

#define strspn(text, set) ANYCALL_SPAN_(text, set, true)
#define strcspn(text, set) ANYCALL_SPAN_(text, set, false)

ANYCALL_INLINE long anycall_find_any_(uint64_t text, uint64_t set)
{
	long offset = up_anycall_span(text, set, false);

	return up_anycall_length(text + offset, 1) ? offset : -1;
}

#define strpbrk(text, set) ANYCALL_SEARCH_(text, anycall_find_any_(start_, anycall_address_(set)))

/* These cut a string short where it would overflow an array. */
#define ANYCALL_BUILD_(to, ...)                                             \
	({                                                                  \
		__auto_type built_ = (to);                                  \
		ANYCALL_UNLIMITED_(built_, ANYCALL_SIZE_(to), __VA_ARGS__); \
		built_;                                                     \
	})

#define strcpy(to, from) ANYCALL_BUILD_(to, "%s", from)
#define strcat(to, from) ANYCALL_BUILD_(to, "%s%s", built_, from)
#define strncat(to, from, limit) ANYCALL_BUILD_(to, "%s%.*s", built_, (int)(limit), from)

#define strncpy(to, from, size)                                                                       \
	({                                                                                            \
		__auto_type padded_ = (to);                                                           \
		uint64_t source_ = anycall_address_(from);                                            \
		size_t whole_ = (size);                                                               \
		anycall_fill_(padded_, 0, whole_, ANYCALL_SIZE_(to));                                 \
		anycall_move_(padded_, source_, anycall_length_(source_, whole_), ANYCALL_SIZE_(to)); \
		padded_;                                                                              \
	})

ANYCALL_INLINE char anycall_peek_(uint64_t address)
{
	char byte = 0;

	up_anycall_move(&byte, 1, 0, address);
	return byte;
}

#define anycall_peek(pointer) anycall_peek_(anycall_address_(pointer))

#define ANYCALL_CLASS_(name, test)     \
	ANYCALL_INLINE int name(int c) \
	{                              \
		return test;           \
	}

ANYCALL_CLASS_(isdigit, c >= '0' && c <= '9')
ANYCALL_CLASS_(islower, c >= 'a' && c <= 'z')
ANYCALL_CLASS_(isupper, c >= 'A' && c <= 'Z')
ANYCALL_CLASS_(tolower, isupper(c) ? c + 'a' - 'A' : c)
ANYCALL_CLASS_(toupper, islower(c) ? c + 'A' - 'a' : c)
ANYCALL_CLASS_(isalpha, islower(c) || isupper(c))
ANYCALL_CLASS_(isalnum, isalpha(c) || isdigit(c))
ANYCALL_CLASS_(isxdigit, isdigit(c) || (tolower(c) >= 'a' && tolower(c) <= 'f'))
ANYCALL_CLASS_(isblank, c == ' ' || c == '\t')
ANYCALL_CLASS_(isspace, c == ' ' || (c >= '\t' && c <= '\r'))
ANYCALL_CLASS_(isprint, c >= ' ' && c <= '~')
ANYCALL_CLASS_(isgraph, isprint(c) && c != ' ')
ANYCALL_CLASS_(ispunct, isgraph(c) && !isalnum(c))
ANYCALL_CLASS_(iscntrl, c >= 0 && c <= 127 && !isprint(c))

#endif
