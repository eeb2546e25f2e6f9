/*
 * The library of the tests of upgrades. Builds 1 and 2 have the same data, but other entries, and
 * constants of other sizes. Each further macro makes a build that cannot take their place.
 */
#include <underpass/safe.h>

#include "subject.h"

SAFE_LIBRARY(ledger, BUILD);

struct sums {
#ifdef SWAPPED
	long doubled, plain;
#else
	long plain, doubled;
#endif
};

#ifndef LONGER
#define LONGER 0
#endif
#ifndef MARKS
#define MARKS (BUILD == 1 ? 8 : 20000)
#endif

static struct safe_lock lock;
static struct sums sums;
/* A pointer into the data, which has to stay good. */
static struct sums *volatile current = &sums;
static const char *volatile remembered;
static volatile long spare[4 + LONGER];
#ifdef ADDED
static volatile long newcomer;
#endif

static const char marks[MARKS] = { [0 ... MARKS - 2] = BUILD };
static const char *const names[] = { "none", "first", "second" };

/* Counts a call, and returns the build's number if its constants and the sums are right. */
SAFE_ENTRY(add, unsigned long mark)
{
	static volatile long latest;
	bool is_right;

	safe_lock(&lock);
	latest = current->plain++;
	for (spare[0] = 0; spare[0] < 50; spare[0]++)
		;
	sums.doubled += 2;
	is_right = sums.doubled == 2 * latest + 2 && marks[mark % (MARKS - 1)] == BUILD;
	safe_unlock(&lock);
#ifdef ADDED
	newcomer++;
#endif
	return is_right ? BUILD : -EIO;
}

/* The same, by a nested call to itself, which must find the same build. */
SAFE_ENTRY(add_nested, uint64_t add)
{
	return safe_call(add, 0, 0, 0, 0) == BUILD ? BUILD : -EIO;
}

SAFE_ENTRY(total, void)
{
	return sums.plain;
}

/* Keeps a pointer to a constant, or with 0 drops it. Returns the constant's first letter. */
SAFE_ENTRY(remember, unsigned long which)
{
	remembered = which ? names[which % 3] : NULL;
	return remembered ? *remembered : 0;
}

SAFE_ENTRY(linger, struct handshake *handshake)
{
	long finish = 0, error = safe_write((void *)&handshake->started, &(long){ 1 }, sizeof(long));

	while (!error && !finish) {
		safe_syscall(7 /* poll */, 0, 0, 10);
		error = safe_read(&finish, (void *)&handshake->finish, sizeof(finish));
	}
	return error ?: BUILD;
}

SAFE_ENTRY(nothing, void)
{
	return 0;
}

SAFE_ENTRY(break_lock, void)
{
	safe_lock(&lock);
	safe_abort();
}

#if BUILD == 1
SAFE_ENTRY(only_first, void)
{
	return 1;
}
#else
/* It sorts before the others, and needs another entry page. */
SAFE_ENTRY(about, void)
{
	return 2;
}
#endif
