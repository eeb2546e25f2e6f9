/*
 * Four processes of two users work on the cache while they are killed at random and replaced.
 *
 * Each key has one writer, and its contents follow from its user, its number and a version. The
 * writer notes a version before the call and again after it, so at any time a key must hold one
 * from the last that was finished to the last that was begun. The users' keys have the same names.
 *
 * usage: kv_model OPERATIONS KILLS-IN-MID-CALL [gate]
 */
#include "kv_client.h"

enum { WORKERS = 4, USERS = 2, FIRST_USER = 1000, KEYS = 64, MAX_SIZE = 640 };

static struct model {
	struct {
		_Atomic uint64_t begun, finished;
	} keys[USERS][KEYS];
	_Atomic uint64_t operations;
	_Atomic bool in_call[WORKERS], stop;
} *model;

static int worker, user;
static uint64_t state;

static uint64_t draw(uint64_t limit)
{
	state = mix(state, 1);
	return (state >> 16) % limit;
}

/* The size, or -ENODATA for a version that is a deletion. */
static long contents(int key, uint64_t version, uint64_t *value)
{
	uint64_t hash = mix(mix(mix(1, user), key), version), size = (hash >> 16) % MAX_SIZE;

	for (size_t i = 0; i * 8 < size; i++)
		value[i] = hash + i;
	return version && hash % 5 ? (long)size : -ENODATA;
}

static long operate(long (*operation)(const struct kv_library *, const struct kv_request *),
		    uint32_t owner, int key, void *value, size_t size)
{
	const char name[] = { 'k', '0' + key, 0 };
	long result;

	model->in_call[worker] = true;
	result = operation(&kv, REQUEST(owner, 0, name, value, size));
	model->in_call[worker] = false;
	model->operations++;
	return result;
}

static long read_key(int key)
{
	uint64_t got[MAX_SIZE / 8], wanted[MAX_SIZE / 8], version = model->keys[user][key].finished;
	long size = operate(kv_get, KV_SELF, key, got, sizeof(got));

	while (contents(key, version, wanted) != size || (size > 0 && memcmp(got, wanted, size)))
		check(++version <= model->keys[user][key].begun);
	return size;
}

/* If this key's writer died in a call, the same version is written again. */
static void write_key(int key)
{
	uint64_t value[MAX_SIZE / 8], version = model->keys[user][key].finished + 1;
	bool repeated = model->keys[user][key].begun == version;
	long before = contents(key, version - 1, value), size = contents(key, version, value);

	model->keys[user][key].begun = version;
	if (size >= 0) {
		check(operate(kv_set, KV_SELF, key, value, size) == 0);
	} else {
		long result = operate(kv_delete, KV_SELF, key, NULL, 0);

		check(result == (before < 0 ? -ENODATA : 0) || (repeated && result == -ENODATA));
	}
	model->keys[user][key].finished = version;
}

static void trespass(int key)
{
	typeof(kv_get) *operations[] = { kv_get, kv_set, kv_delete };
	uint64_t word = 0;

	check(operate(operations[draw(3)], FIRST_USER + !user, key, &word, sizeof(word)) == -EPERM && !word);
}

static pid_t start_worker(int number, enum safecall_way way)
{
	uint64_t seed = draw(UINT32_MAX);
	pid_t child = start_child();

	if (child)
		return child;
	worker = number, user = number % USERS, state = seed, kv.link.way = way;
	pin(number / USERS);
	check(setuid(FIRST_USER + user) == 0);
	while (!model->stop) {
		int key = draw(KEYS), kind = draw(10);

		if (kind < 5)
			read_key(key);
		else if (kind < 9)
			write_key((key & ~1) | worker / USERS);
		else
			trespass(key);
	}
	_exit(0);
}

static void check_final_contents(void)
{
	for (user = 0; user < USERS; user++) {
		struct kv_usage usage;
		uint64_t present = 0;

		become(FIRST_USER + user);
		for (int key = 0; key < KEYS; key++)
			present += read_key(key) >= 0;
		check(kv_usage(&kv, KV_SELF, &usage) == 0 && usage.keys == present && present > 0);
	}
	become(0);
	check(kv_audit(&kv) == 0);
}

int main(int count, char **words)
{
	/* Unless only the gate is asked for, the ways in are mixed. */
	const enum safecall_way ways[] = { SAFECALL_GATE, count > 3 ? SAFECALL_GATE : SAFECALL_JMPS };
	uint64_t operations, kills = 0, in_call = 0;
	pid_t workers[WORKERS];

	check(count >= 3 && kv_open(&kv, NULL) == 0);
	model = map_pages(sizeof(*model) / PAGE + 1, PROT_READ | PROT_WRITE, MAP_SHARED);
	for (int i = 0; i < WORKERS; i++)
		workers[i] = start_worker(i, ways[i % 2]);
	while (model->operations < strtoul(words[1], NULL, 10) || in_call < strtoul(words[2], NULL, 10)) {
		uint64_t next = model->operations + draw(500);
		int victim = draw(WORKERS);

		/* A worker that has failed a check would leave us waiting. */
		while (model->operations < next)
			check(usleep(1000) == 0 && waitpid(-1, NULL, WNOHANG) == 0);
		check(kill(workers[victim], SIGKILL) == 0 && wait_for(workers[victim]) == SIGKILL);
		kills++;
		in_call += model->in_call[victim];
		model->in_call[victim] = false;
		workers[victim] = start_worker(victim, ways[draw(2)]);
	}
	model->stop = true;
	for (int i = 0; i < WORKERS; i++)
		check(wait_for(workers[i]) == 0);
	operations = model->operations;
	check_final_contents();
	printf("%lu %lu %lu\n", operations, kills, in_call);
}
