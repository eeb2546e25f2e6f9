/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/*
 * What lets the BPF build's C library take either kind of pointer. Not for programs.
 *
 * The module's string functions read by address, and check the address when they run.
 * So the verifier need not know how long a string is. It still checks each buffer
 * of the program's own that they write.
 */
#ifndef ANYCALL_ADDRESS_H
#define ANYCALL_ADDRESS_H

#define ANYCALL_EITHER_ ANYCALL_INLINE __attribute__((overloadable))
#define ANYCALL_UNKNOWN_ ((size_t)-1)
/* The verifier adds no larger number to a pointer. */
#define ANYCALL_MAX_OFFSET_ (1UL << 28)

enum { ANYCALL_STRING_ = 1, ANYCALL_LAST_ = 2, ANYCALL_FOLD_ = 4 };

__attribute__((overloadable)) char anycall_kind_(const volatile void *);
__attribute__((overloadable)) long anycall_kind_(const volatile void __user *);

/* A constant 0 or NULL would suit a function for either kind. This is no longer a constant. */
#define ANYCALL_TYPED_(value) ((void)0, (value))

/* None of these evaluates the pointer. */
#define ANYCALL_IS_USER_(pointer) (sizeof(anycall_kind_(ANYCALL_TYPED_(pointer))) == sizeof(long))
#define ANYCALL_BY_KIND_(pointer, user, own) \
	__builtin_choose_expr(ANYCALL_IS_USER_(pointer), user, own)
/* How many bytes the pointer's array has from there on, if the compiler knows. */
#define ANYCALL_SIZE_(pointer) \
	ANYCALL_BY_KIND_(pointer, ANYCALL_UNKNOWN_, __builtin_object_size((const void *)(pointer), 1))

/* The caller chooses user pointers, so none of them may pass for one of the program's own. */
ANYCALL_EITHER_ uint64_t anycall_address_(const void __user *pointer)
{
	return (uint64_t)pointer & INT64_MAX;
}

/*
 * A kfunc takes no pointer for a number. The verifier takes one that was negated.
 *
 * The top bit makes a pointer of the caller's that lacks its __user fail at once. If it worked,
 * the program would be published, and a caller could point it at the program's stack.
 */
ANYCALL_EITHER_ uint64_t anycall_address_(const void *pointer)
{
	uint64_t address = (uint64_t)pointer;

	__asm__ volatile("%0 = -%0; %0 = -%0" : "+r"(address));
	return address | 1ULL << 63;
}

/*
 * The lesser of the two, in such a way that the verifier sees the limit. It follows the whole
 * range first, which covers the limit too. In the other order the verifier of Linux 6.1 can
 * take the limit for the only value, and remove the code for the others.
 */
ANYCALL_INLINE size_t anycall_least_(size_t size, size_t limit)
{
	if (__builtin_constant_p(size))
		return size < limit ? size : limit;
	if (__builtin_constant_p(limit) && limit == ANYCALL_UNKNOWN_)
		return size;
	__asm__ volatile("if %0 > %1 goto +1; goto +1; %0 = %1" : "+r"(size) : "r"(limit));
	return size;
}

/* The pointer `offset` bytes into an array of `size`, or NULL for a negative offset. */
ANYCALL_EITHER_ char __user *anycall_at_(const void __user *text,
					 size_t size __attribute__((unused)), long offset)
{
	return offset < 0 ? 0 : (char __user *)text + offset;
}

ANYCALL_EITHER_ char *anycall_at_(const void *text, size_t size, long offset)
{
	size_t last = size - 1 < ANYCALL_MAX_OFFSET_ ? size - 1 : ANYCALL_MAX_OFFSET_;

	return offset < 0 ? NULL : (char *)text + anycall_least_(offset, last);
}

/*
 * The local array of integers that a pointer points into, and its size, or else 0.
 * `underpass anycall build` puts the answers in place of the calls.
 */
#ifdef ANYCALL_FINDS_ARRAYS_
__attribute__((const)) char *anycall_array_(const void *);
__attribute__((const)) size_t anycall_array_size_(const void *);
#else
#define anycall_array_(pointer) ((char *)NULL)
#define anycall_array_size_(pointer) 0
#endif

/* The verifier checks `end` bytes at `base`, and the module writes those from `offset` on. */
struct anycall_window_ {
	void *base;
	size_t end, offset;
};

/* For writing `size` bytes at `to`, where the compiler knows of `room` bytes. */
ANYCALL_INLINE struct anycall_window_ anycall_window_(void *to, size_t size, size_t room)
{
	size_t whole = room == ANYCALL_UNKNOWN_ ? anycall_array_size_(to) : 0, offset;
	char *array;

	if (!whole)
		return (struct anycall_window_){ to, anycall_least_(size, room), 0 };
	array = anycall_array_(to);
	offset = anycall_address_(to) - anycall_address_(array);
	size = anycall_least_(offset + anycall_least_(size, whole), whole);
	return (struct anycall_window_){ array, size, offset };
}

/* The address for reading `size` bytes, or a bad one if they would run past the array's end. */
ANYCALL_EITHER_ uint64_t anycall_source_(const void __user *from, size_t size __attribute__((unused)),
					 size_t room __attribute__((unused)))
{
	return anycall_address_(from);
}

ANYCALL_EITHER_ uint64_t anycall_source_(const void *from, size_t size, size_t room)
{
	size_t whole = room == ANYCALL_UNKNOWN_ ? anycall_array_size_(from) : 0;
	uint64_t address = anycall_address_(from);

	if (whole)
		room = whole - anycall_least_(address - anycall_address_(anycall_array_(from)), whole);
	return size > room ? UINT64_MAX : address;
}

/* As anycall_array_size_(), but where there is no array the call stays, and the build reports it. */
__attribute__((const)) size_t anycall_known_size_(const void *);

/* The size to give for a buffer that is written with no limit, as by strcpy(). */
ANYCALL_EITHER_ size_t anycall_capacity_(const void __user *buffer __attribute__((unused)),
					 size_t size)
{
	return size;
}

ANYCALL_EITHER_ size_t anycall_capacity_(const void *buffer __attribute__((unused)), size_t size)
{
	return size == ANYCALL_UNKNOWN_ ? anycall_known_size_(buffer) : size;
}

#endif
