/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/*
 * For writing an anycall program. The same source builds for BPF, where its calls
 * cross no boundary, and as ordinary code, where it can be debugged.
 *
 * A pointer into the caller's memory is marked __user. It can be passed to any
 * call or string function, but is read and written only by copying or mapping.
 */
#ifndef ANYCALL_PROGRAM_H
#define ANYCALL_PROGRAM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define ANYCALL_MAX_STEPS (1 << 23)
#define ANYCALL_SCRATCH_SIZE 8192
#define ANYCALL_MAX_WORDS 255

/* With no line of their own, these functions leave the verifier to blame their caller's. */
#ifdef __bpf__
#define ANYCALL_INLINE static inline __attribute__((always_inline, nodebug, unused))
#include <anycall/bpf.h>
#include <anycall/address.h>
#include <anycall/libc.h>
/* `underpass anycall build` defines this for a program that has its own use for one of the other names. */
#ifdef ANYCALL_BASIC_NAMES_
/* For constant sizes only. */
#define memcpy __builtin_memcpy
#define memset __builtin_memset
#define strlen __builtin_strlen
#else
#include <anycall/unistd.h>
#include <anycall/string.h>
#include <anycall/errors.h>
#include <anycall/stdlib.h>
#include <anycall/stdio.h>
#include <anycall/socket.h>
#include <anycall/missing.h>
#endif
#else
#define ANYCALL_INLINE static inline __attribute__((unused))
#include <anycall/native.h>
#endif

/* The arguments that `underpass anycall run` passes. */
struct anycall_words {
	uint64_t count;
	const char __user *words[ANYCALL_MAX_WORDS];
};

/*
 * Both builds have:
 *
 * ANYCALL_PROGRAM(name, type, arguments) { ... }
 *	Defines the entry point, which gets `type *arguments` and returns an int.
 *
 * ANYCALL_STEP(name, uint32_t index, S *state, F *fixed) { ... }
 * long anycall_loop(uint64_t count, name, S *state, F *fixed)
 *	Calls the step with each index below count, until it returns other than 0.
 *	Whatever the steps change must be in *state, the arguments or a mapping, and
 *	*state can hold no pointers but __user ones. Pass others through fixed.
 *	Gives the number of steps made, or -E2BIG for more than ANYCALL_MAX_STEPS.
 *
 * long anycall_syscall(number, ...)
 *	Any permitted call. Gives minus the error's number, and leaves errno alone.
 *
 * bool anycall_signal_pending(void)
 *	Whether a signal waits for the run to end.
 *
 * int anycall_copy_from_user(void *to, const void __user *from, size_t size)
 * int anycall_copy_to_user(void __user *to, const void *from, size_t size)
 * long anycall_string_from_user(char *to, const char __user *from, size_t size)
 * long anycall_string_length(const char __user *string, size_t limit)
 *	Give 0 or the string's length; or -1, with EFAULT or ENAMETOOLONG in errno.
 *
 * char anycall_peek(const char *pointer)
 *	The byte at either kind of pointer, or 0 and EFAULT in errno.
 *
 * void *anycall_map(struct anycall_mapping *, void __user *address, size)
 * const void *anycall_map_readonly(struct anycall_mapping *, const void __user *address, size)
 * void anycall_unmap(struct anycall_mapping *)
 *	The size is a constant. A failure gives NULL and errno, and needs no unmapping.
 *
 * void __user *anycall_scratch(void)
 *	ANYCALL_SCRATCH_SIZE bytes of the caller's memory, for the length of the run.
 */

#include <anycall/directory.h>

#endif
