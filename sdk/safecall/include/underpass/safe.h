/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/*
 * For writing a safe library, which `underpass safecall build` compiles.
 *
 * A call always runs to its end: no signal, not even SIGKILL, takes effect inside it. But its
 * caller can stall a copy, a system call or a nested call for ever, so those three fail with
 * -EDEADLK while a lock is held. Errors are negative errno values.
 */
#ifndef UNDERPASS_SAFE_H
#define UNDERPASS_SAFE_H

#include <linux/errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "underpass_safecall.h"

#define SAFE_FORMAT_VERSION 1

struct safe_header {
	char magic[8];
	uint32_t version, ring;
	char name[UP_SAFE_NAME_SIZE];
};

struct safe_entry {
	void (*function)(void);
	char name[UP_SAFE_NAME_SIZE];
	char parameters[248];
};

/* Once in each library. Ring 0 may use privileged instructions, and rings 1 and 2 may not. */
#define SAFE_LIBRARY(name, ring)                                                          \
	__attribute__((used, section(".safe.header"))) const struct safe_header safe_header = { \
		"UPSAFE", SAFE_FORMAT_VERSION, ring, #name                                \
	}

/*
 * Starts the definition of an entry point, which returns a long:
 *
 *	SAFE_ENTRY(add, long amount) { ... }		SAFE_ENTRY(total, void) { ... }
 *
 * It takes up to four integers or pointers, all chosen by the caller. Give a pointer only to
 * safe_read() and safe_write(): it may point anywhere, this library's data included.
 */
#define SAFE_ENTRY(name, ...)                                                             \
	static long safe_entry_##name(__VA_ARGS__);                                       \
	__attribute__((used, aligned(8), section(".safe.entries"))) static const struct safe_entry \
		safe_record_##name = { (void (*)(void))safe_entry_##name, #name, #__VA_ARGS__ }; \
	static long safe_entry_##name(__VA_ARGS__)

void *memcpy(void *to, const void *from, size_t size);
void *memmove(void *to, const void *from, size_t size);
void *memset(void *to, int byte, size_t size);
int memcmp(const void *one, const void *other, size_t size);

__attribute__((visibility("hidden"))) long safe_runtime(int service, long a, long b, long c);

/* The caller, as the initial namespaces see it. The user and group are the effective ones. */
static inline uint32_t safe_user(void)
{
	return safe_runtime(UP_SAFE_USER, 0, 0, 0);
}

static inline uint32_t safe_group(void)
{
	return safe_runtime(UP_SAFE_GROUP, 0, 0, 0);
}

static inline uint32_t safe_process(void)
{
	return safe_runtime(UP_SAFE_PROCESS, 0, 0, 0);
}

static inline bool safe_in_group(uint32_t group)
{
	return safe_runtime(UP_SAFE_IN_GROUP, group, 0, 0);
}

/* Nanoseconds since 1970, and since the boot. A module that has no clock gives -ENOSYS. */
static inline int64_t safe_time(void)
{
	return safe_runtime(UP_SAFE_CLOCK, 0, 0, 0);
}

static inline int64_t safe_uptime(void)
{
	return safe_runtime(UP_SAFE_CLOCK, 1, 0, 0);
}

/* Up to UP_SAFE_MAX_RANDOM bytes that are fit for keys. -EAGAIN while the kernel has none yet. */
__attribute__((warn_unused_result)) static inline long safe_random(void *to, size_t size)
{
	return safe_runtime(UP_SAFE_RANDOM, (long)to, size, 0);
}

/* Ends the call as a fault does: it returns -ENOTRECOVERABLE. */
__attribute__((noreturn)) static inline void safe_abort(void)
{
	__builtin_trap();
}

static inline long safe_unless_locked(int service, long a, long b, long c)
{
	uint32_t locks;

	__asm__ volatile("movl (%%r15), %0" : "=r"(locks));
	return locks ? -EDEADLK : safe_runtime(service, a, b, c);
}

/* Copies from the caller. Returns 0, or -EFAULT if the caller could not read all of it. */
__attribute__((warn_unused_result)) static inline long safe_read(void *to, const void *callers,
								 size_t size)
{
	return safe_unless_locked(UP_SAFE_READ, (long)to, (long)callers, size);
}

/* Copies to the caller. Returns 0, or -EFAULT, perhaps after a part. */
__attribute__((warn_unused_result)) static inline long safe_write(void *callers, const void *from,
								  size_t size)
{
	return safe_unless_locked(UP_SAFE_WRITE, (long)callers, (long)from, size);
}

/*
 * safe_syscall(number, up to six arguments) makes a system call as the caller: with its rights,
 * descriptors, memory and filters. So trust the result no more than the caller, and expect that
 * the call may never return. Those that replace a task or change its mappings give -ENOSYS.
 */
#define safe_syscall(number, ...) \
	safe_unless_locked(UP_SAFE_SYSCALL, number, (long)(const long[6]){ __VA_ARGS__ }, 0)

/* Finds an entry point of a library that the caller has a grant for. */
static inline long safe_find(const char *library, const char *entry, uint64_t *address)
{
	return safe_runtime(UP_SAFE_FIND, (long)library, (long)entry, (long)address);
}

/* Calls it for the caller. -ELOOP past UP_SAFE_MAX_DEPTH. */
static inline long safe_call(uint64_t address, long a, long b, long c, long d)
{
	return safe_unless_locked(UP_SAFE_CALL, address, (long)(const long[]){ a, b, c, d }, 0);
}

/* Starts as zero. Not recursive, and to be released before the entry returns. */
struct safe_lock {
	uint32_t state;
};

enum { SAFE_LOCK_FREE, SAFE_LOCK_HELD, SAFE_LOCK_WANTED };
#define SAFE_LOCK_SPINS 100

static inline bool safe_lock_grab(struct safe_lock *lock)
{
	uint32_t expected = SAFE_LOCK_FREE;

	return __atomic_compare_exchange_n(&lock->state, &expected, SAFE_LOCK_HELD, false,
					   __ATOMIC_ACQUIRE, __ATOMIC_RELAXED);
}

static inline void safe_lock_wait(struct safe_lock *lock)
{
	for (int spins = 0; spins < SAFE_LOCK_SPINS; spins++) {
		__builtin_ia32_pause();
		if (!__atomic_load_n(&lock->state, __ATOMIC_RELAXED) && safe_lock_grab(lock))
			return;
	}
	while (__atomic_exchange_n(&lock->state, SAFE_LOCK_WANTED, __ATOMIC_ACQUIRE))
		if (safe_runtime(UP_SAFE_WAIT, (long)&lock->state, SAFE_LOCK_WANTED, 0))
			safe_abort();
}

/* If a call has faulted with a lock held, the library is broken, and waiting aborts this one. */
static inline void safe_lock(struct safe_lock *lock)
{
	if (!safe_lock_grab(lock))
		safe_lock_wait(lock);
	__asm__ volatile("incl (%%r15)" : : : "cc", "memory");
}

static inline void safe_unlock(struct safe_lock *lock)
{
	__asm__ volatile("decl (%%r15)" : : : "cc", "memory");
	if (__atomic_exchange_n(&lock->state, SAFE_LOCK_FREE, __ATOMIC_RELEASE) == SAFE_LOCK_WANTED)
		safe_runtime(UP_SAFE_WAKE, 0, 0, 0);
}

#endif
