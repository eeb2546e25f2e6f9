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

/* A kfunc takes no pointer for a number. The verifier takes one that was negated. */
ANYCALL_EITHER_ uint64_t anycall_address_(const void *pointer)
{
	uint64_t address = (uint64_t)pointer;

	__asm__ volatile("%0 = -%0; %0 = -%0" : "+r"(address));
	return address;
}

/* The lesser of the two, in such a way that the verifier sees the limit. */
ANYCALL_INLINE size_t anycall_least_(size_t size, size_t limit)
{
	if (__builtin_constant_p(size))
		return size < limit ? size : limit;
	if (__builtin_constant_p(limit) && limit == ANYCALL_UNKNOWN_)
		return size;
	anycall_opaque(size);
	if (size > limit)
		size = limit;
	anycall_opaque(size);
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

/* This is defined nowhere. `underpass anycall build` reports the line that still calls it. */
void anycall_unknown_size_(void);

/* The size to give for a buffer that is written with no limit, as by strcpy(). */
ANYCALL_INLINE size_t anycall_known_(size_t size)
{
	if (size == ANYCALL_UNKNOWN_)
		anycall_unknown_size_();
	return size;
}

#define ANYCALL_CAPACITY_(buffer) \
	ANYCALL_BY_KIND_(buffer, ANYCALL_UNKNOWN_, anycall_known_(ANYCALL_SIZE_(buffer)))

#endif
