/*
 * Changes the build and the grants of ledger.c while it is being called. Build 1 is loaded and
 * granted to this user. With "direct" the calls come from traces, and otherwise by the gate and JMPS.
 */
#include "administrator.h"
#include "filter.h"
#include "suite.h"

#define LEDGER(name) entry_of("ledger", #name)

enum { CALLERS = 4, UPGRADES = 3 };

static enum way ways[2] = { GATE, TRAP };

struct caller {
	volatile long calls, build, stop;
};

static bool upgrade(int build, const char *refusal)
{
	return administer(build == 1 ? "safecall upgrade first.safe" : "safecall upgrade second.safe",
			  refusal);
}

/* The third calls the library from inside itself, and the fourth is under seccomp. */
static void keep_calling(int number, struct caller *caller)
{
	uint64_t add = LEDGER(add), entry = number == 2 ? LEDGER(add_nested) : add;

	way = ways[number % 3 == 1];
	pin(number);
	if (number == 3)
		filter_marked(SECCOMP_RET_ERRNO, 0);
	for (; !caller->stop; caller->calls++) {
		caller->build = INVOKE(entry, number == 2 ? (long)add : caller->calls * 997);
		check(caller->build == 1 || caller->build == 2);
		/* The administrator needs the CPUs too. */
		if (caller->calls % 64 == 63)
			usleep(1000);
	}
	_exit(0);
}

static void no_call_fails_or_is_lost(void)
{
	struct caller *callers = shared_page();
	long expected = INVOKE(LEDGER(total));
	pid_t children[CALLERS];

	for (int i = 0; i < CALLERS; i++)
		if (!(children[i] = start_child()))
			keep_calling(i, &callers[i]);
	for (int round = 0; round <= UPGRADES; round++) {
		int build = 1 + round % 2;

		check(!round || upgrade(build, NULL));
		for (int i = 0; i < CALLERS; i++)
			while (callers[i].build != build)
				check(usleep(1000) == 0 && waitpid(children[i], NULL, WNOHANG) == 0);
	}
	for (int i = 0; i < CALLERS; i++) {
		callers[i].stop = true;
		check(wait_for(children[i]) == 0);
		expected += callers[i].calls;
	}
	check(INVOKE(LEDGER(total)) == expected);
}

/* Twice on each CPU, since only a second call can pass on what the first has found out. */
static bool always_gives(uint64_t entry, long result)
{
	for (int i = 0; i < 8; i++) {
		way = ways[i / 4];
		pin(i / 2);
		if (INVOKE(entry) != result)
			return false;
	}
	return true;
}

static void revocation_is_prompt(void)
{
	uint64_t nothing = LEDGER(nothing), unused;

	check(always_gives(nothing, 0));
	check(administer("safecall revoke ledger --user 1000", NULL));
	check(always_gives(nothing, -EACCES));
	check(safecall_find(&gate, "ledger", "nothing", &unused) == -EACCES);
	check(administer("safecall grant ledger --group 1000", NULL));
	check(always_gives(nothing, 0));
}

/* Each leaves build 2 serving. */
static void refusals(void)
{
	struct handshake *handshake = shared_page();
	pid_t child;

	check(INVOKE(LEDGER(remember), 2) == 's');
	check(upgrade(1, "remembered points at the old build's constants"));
	check(INVOKE(LEDGER(remember), 0) == 0);

	child = start_lingering(handshake, "ledger");
	check(upgrade(1, "did not end within 2 s"));
	check(always_gives(LEDGER(add), 2));
	handshake->finish = true;
	check(wait_for(child) == 0);
}

int main(int count, UNUSED char **words)
{
	uint64_t only_first, about, unused;

	if (count > 1)
		ways[0] = ways[1] = DIRECT;
	check(safecall_open(&gate) == 0);
	become(GRANTED, GRANTED);
	only_first = LEDGER(only_first);
	check(safecall_find(&gate, "ledger", "about", &unused) == -ENOSYS);
	no_call_fails_or_is_lost();

	about = LEDGER(about);
	check(always_gives(about, 2) && always_gives(only_first, -ENOSYS));
	check(safecall_find(&gate, "ledger", "only_first", &unused) == -ENOSYS);
	revocation_is_prompt();
	if (count == 1) {
		refusals();
		check(upgrade(1, NULL) && always_gives(only_first, 1) && always_gives(about, -ENOSYS));
		check(INVOKE(LEDGER(break_lock)) == -ENOTRECOVERABLE && upgrade(2, "broken"));
	}
	puts("served throughout");
}
