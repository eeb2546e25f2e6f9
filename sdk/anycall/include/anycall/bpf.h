/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* The primitives of <anycall/program.h>, on the module's functions. */
#ifndef ANYCALL_BPF_H
#define ANYCALL_BPF_H

#include <asm/unistd.h>
#include <linux/errno.h>

/* The kernel lets only a program with a GPL-compatible licence call a module. */
#ifndef ANYCALL_LICENSE
#define ANYCALL_LICENSE "GPL"
#endif

/* A type of its own, so that a call can tell the caller's memory from the program's. */
#define __user __attribute__((address_space(85)))

#define ANYCALL_KFUNC_ extern __attribute__((section(".ksyms")))
/* The scratch area starts with two slots, through which calls reach the program's memory. */
#define ANYCALL_SLOT_SIZE_ 4096

struct up_anycall_mapping {
	void *unused;
};

ANYCALL_KFUNC_ long up_anycall_syscall4(uint64_t, uint64_t, uint64_t, uint64_t, uint64_t);
ANYCALL_KFUNC_ long up_anycall_syscall6(uint64_t *, uint32_t, uint64_t);
ANYCALL_KFUNC_ long up_anycall_signal_pending(void);
ANYCALL_KFUNC_ uint8_t *up_anycall_arguments(uint64_t);
ANYCALL_KFUNC_ uint8_t *up_anycall_errno(uint64_t);
ANYCALL_KFUNC_ uint64_t up_anycall_scratch(void);
ANYCALL_KFUNC_ void up_anycall_forget(void *, uint32_t);
ANYCALL_KFUNC_ long up_anycall_copy_in(void *, uint32_t, uint64_t);
ANYCALL_KFUNC_ long up_anycall_copy_out(void *, uint32_t, uint64_t);
ANYCALL_KFUNC_ long up_anycall_string_in(void *, uint32_t, uint64_t);
ANYCALL_KFUNC_ long up_anycall_string_length(uint64_t, uint64_t);
ANYCALL_KFUNC_ struct up_anycall_mapping *up_anycall_map(uint64_t, uint64_t, uint64_t);
ANYCALL_KFUNC_ uint8_t *up_anycall_writable(struct up_anycall_mapping *, uint64_t);
ANYCALL_KFUNC_ uint8_t *up_anycall_readable(struct up_anycall_mapping *, uint64_t);
ANYCALL_KFUNC_ void up_anycall_unmap(struct up_anycall_mapping *);
ANYCALL_KFUNC_ long up_anycall_length(uint64_t, uint64_t);
ANYCALL_KFUNC_ long up_anycall_find_byte(uint64_t, uint64_t, uint64_t, uint64_t);
ANYCALL_KFUNC_ long up_anycall_find_string(uint64_t, uint64_t);
ANYCALL_KFUNC_ long up_anycall_span(uint64_t, uint64_t, uint64_t);
ANYCALL_KFUNC_ long up_anycall_compare(uint64_t, uint64_t, uint64_t, uint64_t);
ANYCALL_KFUNC_ uint64_t up_anycall_parse(uint64_t *, uint32_t, uint64_t, uint64_t, uint64_t);
ANYCALL_KFUNC_ long up_anycall_move(void *, uint32_t, uint64_t, uint64_t);
ANYCALL_KFUNC_ long up_anycall_move_user(uint64_t, uint64_t, uint64_t);
ANYCALL_KFUNC_ void up_anycall_fill(void *, uint32_t, uint64_t, uint64_t);
ANYCALL_KFUNC_ long up_anycall_fill_user(uint64_t, uint64_t, uint64_t);
ANYCALL_KFUNC_ long up_anycall_format(void *, uint32_t, uint64_t, uint64_t *, uint32_t);
ANYCALL_KFUNC_ long up_anycall_format_user(uint64_t, uint64_t, uint64_t *, uint32_t);

/* libbpf needs their types, and clang 14 records those only for a function that has lines. */
static inline __attribute__((always_inline, unused)) void anycall_describe_kfuncs_(void)
{
	(void)up_anycall_syscall4;
	(void)up_anycall_syscall6;
	(void)up_anycall_signal_pending;
	(void)up_anycall_arguments;
	(void)up_anycall_errno;
	(void)up_anycall_scratch;
	(void)up_anycall_forget;
	(void)up_anycall_copy_in;
	(void)up_anycall_copy_out;
	(void)up_anycall_string_in;
	(void)up_anycall_string_length;
	(void)up_anycall_map;
	(void)up_anycall_writable;
	(void)up_anycall_readable;
	(void)up_anycall_unmap;
	(void)up_anycall_length;
	(void)up_anycall_find_byte;
	(void)up_anycall_find_string;
	(void)up_anycall_span;
	(void)up_anycall_compare;
	(void)up_anycall_parse;
	(void)up_anycall_move;
	(void)up_anycall_move_user;
	(void)up_anycall_fill;
	(void)up_anycall_fill_user;
	(void)up_anycall_format;
	(void)up_anycall_format_user;
}

/* Keeps the compiler from checking one copy of a value and using another. */
#define anycall_opaque(value) __asm__ volatile("" : "+r"(value))

#define ANYCALL_PROGRAM(name, type, arguments)                                                   \
	char anycall_license_[] __attribute__((section("license"), used)) = ANYCALL_LICENSE;     \
	static inline __attribute__((always_inline)) int name##_body_(type *);                   \
	__attribute__((section("syscall"), used)) int name(void *context __attribute__((unused))) \
	{                                                                                        \
		type *block = (type *)up_anycall_arguments(sizeof(type));                        \
                                                                                                 \
		anycall_describe_kfuncs_();                                                      \
		return block ? name##_body_(block) : 0;                                          \
	}                                                                                        \
	static inline __attribute__((always_inline)) int name##_body_(type *arguments            \
								      __attribute__((unused)))

/* Each run has its own. The other is for a program that was not started by the module. */
#define errno (*((int *)up_anycall_errno(sizeof(int)) ?: &(int){ EPERM }))

ANYCALL_INLINE long anycall_fail_(long error)
{
	int *location = (int *)up_anycall_errno(sizeof(int));

	if (location)
		*location = error;
	return -1;
}

ANYCALL_INLINE long anycall_result_(long result)
{
	return __builtin_expect((unsigned long)result >= -4095UL, 0) ? anycall_fail_(-result) :
								       result;
}

ANYCALL_INLINE long anycall_syscall_(uint64_t number, uint64_t a, uint64_t b, uint64_t c,
				     uint64_t d, uint64_t e, uint64_t f)
{
	if (__builtin_constant_p(e | f) && !(e | f))
		return up_anycall_syscall4(a, b, c, d, number);
	uint64_t words[] = { a, b, c, d, e, f };

	return up_anycall_syscall6(words, sizeof(words), number);
}

#define ANYCALL_SEVEN_(number, a, b, c, d, e, f, ...)                                        \
	anycall_syscall_(number, (uint64_t)(a), (uint64_t)(b), (uint64_t)(c), (uint64_t)(d), \
			 (uint64_t)(e), (uint64_t)(f))
#define anycall_syscall(...) ANYCALL_SEVEN_(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)

ANYCALL_INLINE bool anycall_signal_pending(void)
{
	return up_anycall_signal_pending();
}

ANYCALL_INLINE void __user *anycall_scratch(void)
{
	return (void __user *)(up_anycall_scratch() + 2 * ANYCALL_SLOT_SIZE_);
}

/* The verifier lets no kfunc near read-only data, so a literal goes by way of the stack. */
ANYCALL_INLINE long anycall_copy_out_(uint64_t to, const void *from, size_t size)
{
	const char *bytes = from;
	char piece[32];

	if (!__builtin_constant_p(*bytes) || !__builtin_constant_p(size))
		return up_anycall_copy_out((void *)from, size, to);
#pragma unroll
	for (size_t done = 0; done < size; done += sizeof(piece)) {
		size_t count = size - done < sizeof(piece) ? size - done : sizeof(piece);
		long error;

#pragma unroll
		for (size_t i = 0; i < sizeof(piece); i++)
			piece[i] = i < count ? bytes[done + i] : 0;
		error = up_anycall_copy_out(piece, count, to + done);
		if (error)
			return error;
	}
	return 0;
}

ANYCALL_INLINE int anycall_copy_from_user(void *to, const void __user *from, size_t size)
{
	return up_anycall_copy_in(to, size, (uint64_t)from) ? anycall_fail_(EFAULT) : 0;
}

ANYCALL_INLINE int anycall_copy_to_user(void __user *to, const void *from, size_t size)
{
	return anycall_copy_out_((uint64_t)to, from, size) ? anycall_fail_(EFAULT) : 0;
}

ANYCALL_INLINE long anycall_string_from_user(char *to, const char __user *from, size_t size)
{
	return anycall_result_(up_anycall_string_in(to, size, (uint64_t)from));
}

ANYCALL_INLINE long anycall_string_length(const char __user *string, size_t limit)
{
	return anycall_result_(up_anycall_string_length((uint64_t)string, limit));
}

struct anycall_mapping {
	struct up_anycall_mapping *handle;
};

ANYCALL_INLINE void anycall_unmap(struct anycall_mapping *mapping)
{
	up_anycall_unmap(mapping->handle);
}

ANYCALL_INLINE void *anycall_map_(struct anycall_mapping *mapping, uint64_t address, size_t size,
				  bool write)
{
	void *bytes;

	mapping->handle = up_anycall_map(address, size, write);
	if (!mapping->handle)
		return NULL;
	bytes = write ? up_anycall_writable(mapping->handle, size) :
			up_anycall_readable(mapping->handle, size);
	if (!bytes)
		anycall_unmap(mapping);
	return bytes;
}

ANYCALL_INLINE void *anycall_map(struct anycall_mapping *mapping, void __user *address, size_t size)
{
	return anycall_map_(mapping, (uint64_t)address, size, true);
}

ANYCALL_INLINE const void *anycall_map_readonly(struct anycall_mapping *mapping,
						const void __user *address, size_t size)
{
	return anycall_map_(mapping, (uint64_t)address, size, false);
}

struct anycall_loop_ {
	void *state, *fixed;
};

/* Now and then a step enters the module, so that a fatal signal ends even a loop of no calls. */
#define ANYCALL_STEP(name, ...)                                                     \
	static inline __attribute__((always_inline)) int name(__VA_ARGS__);         \
	static long name##_callback_(uint64_t index, struct anycall_loop_ *loop)    \
	{                                                                           \
		long stop;                                                          \
                                                                                    \
		if (!(index % 1024))                                                \
			up_anycall_signal_pending();                                \
		stop = name(index, loop->state, loop->fixed) != 0;                  \
		anycall_opaque(stop);                                               \
		return stop & 1;                                                    \
	}                                                                           \
	static inline __attribute__((always_inline)) int name(__VA_ARGS__)

/*
 * The verifier of Linux 6.1 follows a callback once, and would take what it saw of
 * the state for constants. Forgetting the state on both sides makes it assume nothing.
 */
ANYCALL_INLINE long anycall_loop_(uint64_t count, void *callback, void *state, size_t size,
				  const void *fixed)
{
	long (*const bpf_loop)(uint32_t, void *, void *, uint64_t) = (void *)181;
	struct anycall_loop_ loop = { state, (void *)fixed };
	long steps;

	if (count > ANYCALL_MAX_STEPS)
		return -E2BIG;
	up_anycall_forget(state, size);
	steps = bpf_loop(count, callback, &loop, 0);
	up_anycall_forget(state, size);
	return steps;
}

#define anycall_loop(count, name, state, fixed) \
	anycall_loop_(count, name##_callback_, state, sizeof(*(state)), fixed)

#define anycall_forget_(state) up_anycall_forget(state, sizeof(*(state)))

#endif
