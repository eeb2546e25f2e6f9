/*
 * The conformance suite's harness. Each case runs in a child of its own, as the user "granted",
 * and every call that it makes goes through the way in that the command line names.
 */
#pragma once

#include <grp.h>
#include <sys/resource.h>
#include <underpass/safecall.h>

#include "harness.h"
#include "subject.h"
#include "underpass.h"

enum { GRANTED = 1000, STRANGER = 1001, GRANTED_GROUP = 2000 };
enum way { GATE, TRAP, DIRECT, NATIVE };

static enum way way;
static UNUSED const char *program_way;
static struct safecall gate;

static inline bool by_jmps(void)
{
	return way == TRAP || way == NATIVE;
}

static inline uint64_t entry_of(const char *library, const char *entry)
{
	uint64_t address;

	check(safecall_find(&gate, library, entry, &address) == 0);
	return address;
}

#define ENTRY(name) entry_of("subject", #name)

struct request {
	uint64_t address;
	long a, b, c, d;
};

/* Makes calls to another library from the same site first, so that a trace makes the last. */
static ONE_COPY UNUSED long call_from_trace(struct request request)
{
	static __thread pid_t warm;
	static uint64_t filler;
	long left = warm == gettid() ? 5 : ROUNDS, result = 0;
	struct request requests[] = { request, { .address = filler ?: entry_of("filler", "nothing") } };

	warm = gettid();
	filler = requests[1].address;
	while (left--) {
		struct request *next = &requests[opaque(left != 0)];

		result = safecall_gate(gate.fd, next->address, next->a, next->b, next->c, next->d);
	}
	return result;
}

static ONE_COPY long make(struct request request)
{
	if (way == DIRECT)
		return call_from_trace(request);
	if (way == GATE)
		return safecall_gate(gate.fd, request.address, request.a, request.b, request.c, request.d);
	return safecall_jmps(request.address, request.a, request.b, request.c, request.d);
}

#define INVOKE_(address, a, b, c, d, ...) \
	make((struct request){ address, (long)(a), (long)(b), (long)(c), (long)(d) })
#define INVOKE(...) INVOKE_(__VA_ARGS__, 0, 0, 0, 0, 0)
#define CALL(name, ...) INVOKE(ENTRY(name) __VA_OPT__(,) __VA_ARGS__)
#define SYSTEM_CALL(number, ...) CALL(system_call, number, ((long[6]){ __VA_ARGS__ }))

/* Root stays the saved user, so that a case can come back. */
static inline void become(uid_t user, gid_t group)
{
	check(seteuid(0) == 0 && setresgid(group, group, group) == 0 && setresuid(user, user, 0) == 0);
	check(prctl(PR_SET_DUMPABLE, 1) == 0);
}

static inline void *shared_page(void)
{
	return map_pages(1, PROT_READ | PROT_WRITE, MAP_SHARED);
}

static inline bool is_secret(uint64_t word)
{
	return word == 2 * opaque(SECRET_STEP);
}

static inline void await_start(struct handshake *handshake)
{
	while (!handshake->started)
		usleep(1000);
}

static inline pid_t start_lingering(struct handshake *handshake, const char *library)
{
	pid_t child = start_child();

	if (!child) {
		INVOKE(entry_of(library, "nothing"));
		_exit(INVOKE(entry_of(library, "linger"), handshake) > 0 ? 0 : 1);
	}
	await_start(handshake);
	return child;
}

static inline void unload(const char *library)
{
	struct up_safe_unload request = { 0 };
	int fd;

	check(seteuid(0) == 0);
	fd = open("/dev/underpass", O_RDWR);
	strcpy(request.name, library);
	check(ioctl(fd, UP_IOC_SAFE_UNLOAD, &request) == 0 && close(fd) == 0);
	check(seteuid(GRANTED) == 0);
}

/* The signal that the statement raises, or 0. */
#define SIGNAL_OF(...)                                   \
	({                                               \
		int number = sigsetjmp(recovery, true);  \
		if (!number) {                           \
			__VA_ARGS__;                     \
		}                                        \
		number;                                  \
	})

static sigjmp_buf recovery;

static inline void recover(int number, UNUSED siginfo_t *info, UNUSED void *context)
{
	siglongjmp(recovery, number);
}

struct test_case {
	const char *name;
	void (*run)(void);
};

#define CASE(name)                                                                       \
	static void name(void);                                                          \
	__attribute__((used, aligned(8), section("cases"))) static const struct test_case \
		case_##name = { #name, name };                                           \
	static void name(void)
