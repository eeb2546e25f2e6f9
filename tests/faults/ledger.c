/*
 * Repeats one batch of work until the file "stop" appears, and prints each batch's digest. The
 * digest covers everything that the calls returned, so every line must be the same.
 *
 * usage: ledger [BATCHES [invalidate]]
 *
 * Two threads pass a record back and forth, so that calls block and threads switch while integer
 * and floating-point state is live. With "invalidate", each batch also makes the code stale.
 */
#include <limits.h>

#include "harness.h"

#define ENTRIES 50
#define SLOTS 16

struct record {
	uint64_t digest;
	double balance;
};

static int file, there[2], back[2];

static ONE_COPY void *countersign(UNUSED void *argument)
{
	struct record record;
	ssize_t size;

	while ((size = read(there[0], &record, sizeof(record)))) {
		check(size == sizeof(record));
		record.balance = record.balance * 0.75 + (record.digest & 0xffff);
		record.digest = mix(record.digest, record.balance);
		check(write(back[1], &record, sizeof(record)) == sizeof(record));
	}
	return NULL;
}

static ONE_COPY uint64_t batch(void)
{
	struct record record = { 1, 1.0 }, stored;

	check(ftruncate(file, 0) == 0 && ftruncate(file, SLOTS * sizeof(record)) == 0);
	for (int i = 0; i < ENTRIES; i++) {
		off_t from = record.digest % SLOTS, to = (record.digest >> 8) % SLOTS;

		check(pread(file, &stored, sizeof(stored), from * sizeof(stored)) == sizeof(stored));
		record.digest = mix(record.digest + i, stored.digest);
		record.balance += stored.balance / 3;
		check(write(there[1], &record, sizeof(record)) == sizeof(record));
		check(read(back[0], &record, sizeof(record)) == sizeof(record));
		check(pwrite(file, &record, sizeof(record), to * sizeof(record)) == sizeof(record));
	}
	return record.digest;
}

/* The other thread may be in a trace, or blocked in a chained call, when its code goes stale. */
static void invalidate(void)
{
	void *page = (void *)((uintptr_t)countersign & -PAGE);

	check(mprotect(page, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC) == 0);
	check(mprotect(page, PAGE, PROT_READ | PROT_EXEC) == 0);
}

int main(int argc, char **argv)
{
	long batches = argc > 1 ? atol(argv[1]) : LONG_MAX;
	pthread_t thread;

	setlinebuf(stdout);
	file = memfd_create("ledger", 0);
	check(file >= 0 && pipe(there) == 0 && pipe(back) == 0);
	thread = start_thread(countersign, NULL);
	do {
		printf("%016lx\n", batch());
		if (argc > 2)
			invalidate();
	} while (--batches > 0 && access("stop", F_OK));
	check(close(there[1]) == 0);
	join(thread);
	puts("finished");
}
