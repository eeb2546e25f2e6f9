/*
 * An ordinary program of libmemcached's. It makes seeded requests of every kind, and prints each answer.
 *
 * usage: memcached_answers text|binary SERVER...
 *        memcached_answers count SERVER            prints the nanoseconds of one get of 64 bytes
 *        memcached_answers race SERVER             prints a counter that four processes have stepped
 */
#include <libmemcached/memcached.h>
#include <time.h>

#include "harness.h"

#define KEYS 12
#define REQUESTS 1500
#define GETS 2000

static memcached_st *client;
static char names[KEYS][MEMCACHED_MAX_KEY], big[2 << 20];

static void say(const char *what, memcached_return_t status)
{
	printf("%s: %s\n", what, memcached_strerror(client, status));
}

static void show(const char *name, const char *value, size_t size, uint32_t flags)
{
	uint64_t hash = 0;

	/* memcached may pad a counter that has become shorter. */
	while (size && value[size - 1] == ' ')
		size--;
	for (size_t i = 0; i < size; i++)
		hash = mix(hash, value[i]);
	printf("%.20s: %zu bytes, %lx, flags %u\n", name, size, hash, flags);
}

static void get(const char *name)
{
	memcached_return_t status;
	uint32_t flags;
	size_t size;
	char *value = memcached_get(client, name, strlen(name), &size, &flags, &status);

	say("get", status);
	if (status == MEMCACHED_SUCCESS)
		show(name, value, size, flags);
	free(value);
}

/* Shows them in the order of the keys, and returns the version of the one that is `wanted`. */
static uint64_t get_all(int wanted)
{
	memcached_result_st *results[KEYS] = { 0 }, *result;
	memcached_return_t status;
	const char *keys[KEYS];
	size_t sizes[KEYS];
	uint64_t version;

	for (int i = 0; i < KEYS; i++)
		sizes[i] = strlen(keys[i] = names[i]);
	say("mget", memcached_mget(client, keys, sizes, KEYS));
	while ((result = memcached_fetch_result(client, NULL, &status)))
		results[atoi(memcached_result_key_value(result))] = result;
	version = results[wanted] ? memcached_result_cas(results[wanted]) : 1;
	for (int i = 0; i < KEYS; i++) {
		if (results[i])
			show(names[i], memcached_result_value(results[i]), memcached_result_length(results[i]),
			     memcached_result_flags(results[i]));
		memcached_result_free(results[i]);
	}
	return version;
}

static void request(void)
{
	static const size_t sizes[] = { 0, 1, 200, 1024, 1025, 70000 };
	int number = rand() % KEYS, is_counter = number % 3 == 0;
	const char *name = names[number], *value = is_counter ? "18446744073709551610" : big + rand() % 100;
	size_t length = strlen(name), size = is_counter ? strlen(value) : sizes[rand() % COUNT(sizes)];
	uint32_t flags = rand();
	uint64_t count = 0;

	switch (rand() % 12) {
	case 0:
		return say("set", memcached_set(client, name, length, value, size, 0, flags));
	case 1:
		return say("add", memcached_add(client, name, length, value, size, 1000, flags));
	case 2:
		return say("replace", memcached_replace(client, name, length, value, size, 0, flags));
	case 3:
		return say("append", memcached_append(client, name, length, value, is_counter ? 0 : size % 2000, 0, 0));
	case 4:
		return say("prepend", memcached_prepend(client, name, length, value, is_counter ? 0 : size % 2000, 0, 0));
	case 5:
		count = get_all(number) + (rand() % 2 ? 0 : 1UL << 40);
		return say("cas", memcached_cas(client, name, length, value, size, 0, flags, count));
	case 6:
		say("incr", memcached_increment(client, names[0], strlen(names[0]), rand() % 9, &count));
		break;
	case 7:
		say("decr", memcached_decrement(client, names[0], strlen(names[0]), rand() % 9, &count));
		break;
	case 8:
		return say("touch", memcached_touch(client, name, length, rand() % 3 ? 1000 : 1000000000));
	case 9:
		return say("delete", memcached_delete(client, name, length, 0));
	case 10:
		return rand() % 10 ? get(name) : say("flush", memcached_flush(client, 0));
	default:
		return say("exist", memcached_exist(client, name, length));
	}
	printf("%lu\n", count);
}

static void oddities(void)
{
	uint64_t count = 0;

	say("set", memcached_set(client, "brief", 5, "text", 4, 2, 0));
	get("brief");
	say("append", memcached_append(client, "brief", 5, "s", 1, 0, 0));
	say("incr of text", memcached_increment(client, "brief", 5, 1, &count));
	say("initial", memcached_increment_with_initial(client, "new", 3, 1, 7, 0, &count));
	get("new");
	sleep(3);
	get("brief");
	say("no key", memcached_set(client, "", 0, "", 0, 0, 0));
	say("long key", memcached_set(client, big, 251, "", 0, 0, 0));
	say("set", memcached_set(client, "big", 3, big, 1000000, 0, 0));
	get("big");
	say("long value", memcached_set(client, "big", 3, big, sizeof(big), 0, 0));
	get("big");
	check(memcached_callback_set(client, MEMCACHED_CALLBACK_NAMESPACE, "prefix:") == MEMCACHED_SUCCESS);
	say("set", memcached_set(client, "key", 3, "value", 5, 0, 0));
	check(memcached_callback_set(client, MEMCACHED_CALLBACK_NAMESPACE, NULL) == MEMCACHED_SUCCESS);
	get("key");
}

static void count_gets(void)
{
	struct timespec start, end;
	memcached_return_t status;
	uint32_t flags;
	size_t size;

	check(memcached_set(client, "key:0001", 8, big, 64, 0, 0) == MEMCACHED_SUCCESS);
	clock_gettime(CLOCK_MONOTONIC, &start);
	for (int i = 0; i < GETS; i++) {
		free(memcached_get(client, "key:0001", 8, &size, &flags, &status));
		check(size == 64);
	}
	clock_gettime(CLOCK_MONOTONIC, &end);
	printf("%ld\n", ((end.tv_sec - start.tv_sec) * 1000000000 + end.tv_nsec - start.tv_nsec) / GETS);
}

/* Each also writes three times its user's quota, so that they evict side by side. */
static void race(void)
{
	uint64_t count;
	pid_t children[4];

	check(memcached_set(client, "n", 1, "0", 1, 0, 0) == MEMCACHED_SUCCESS);
	for (size_t i = 0; i < COUNT(children); i++) {
		if ((children[i] = fork()))
			continue;
		for (int round = 0; round < 3000; round++) {
			check(memcached_increment(client, "n", 1, 1, &count) == MEMCACHED_SUCCESS);
			check(memcached_set(client, names[0], sprintf(names[0], "%zu.%d", i, round), big, 4096, 0, 0) ==
			      MEMCACHED_SUCCESS);
		}
		_exit(0);
	}
	for (size_t i = 0; i < COUNT(children); i++)
		check(wait_for(children[i]) == 0);
	check(memcached_increment(client, "n", 1, 0, &count) == MEMCACHED_SUCCESS);
	printf("%lu\n", count);
}

int main(int argc, char **argv)
{
	client = memcached_create(NULL);
	for (int i = 2; i < argc; i++)
		check(memcached_server_add_unix_socket(client, argv[i]) == MEMCACHED_SUCCESS);
	for (size_t i = 0; i < sizeof(big); i++)
		big[i] = 'a' + i % 23;
	if (!strcmp(argv[1], "count"))
		return count_gets(), 0;
	if (!strcmp(argv[1], "race"))
		return race(), 0;

	memcached_behavior_set(client, MEMCACHED_BEHAVIOR_BINARY_PROTOCOL, !strcmp(argv[1], "binary"));
	memcached_behavior_set(client, MEMCACHED_BEHAVIOR_SUPPORT_CAS, 1);
	for (int i = 0; i < KEYS; i++)
		sprintf(names[i], "%d:%.*s", i, i == KEYS - 1 ? 247 : 20 * i, big);
	say("flush", memcached_flush(client, 0));
	for (int i = 0; i < REQUESTS; i++)
		request();
	oddities();
	memcached_free(client);
}
