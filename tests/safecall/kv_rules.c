/* The cache's permissions, quotas and limits. */
#include <linux/userfaultfd.h>

#include "kv_client.h"

enum { ALICE = 1000, BOB = 1001 };

static char big[KV_MAX_VALUE + 1], got[KV_MAX_VALUE];

static long set(uint32_t owner, const char *key, size_t size)
{
	return kv_set(&kv, REQUEST(owner, 0, key, big, size));
}

static long get(uint32_t owner, const char *key)
{
	return kv_get(&kv, REQUEST(owner, 0, key, got, sizeof(got)));
}

static long delete(uint32_t owner, const char *key)
{
	return kv_delete(&kv, REQUEST(owner, 0, key, NULL, 0));
}

static void sizes(void)
{
	char key[KV_MAX_KEY + 2] = "";

	become(ALICE);
	for (size_t size = 0; size < 3 * KV_CHUNK; size++)
		check(set(KV_SELF, "k", size) == 0 && get(ALICE, "k") == (long)size && !memcmp(got, big, size));
	check(set(KV_SELF, "k", KV_MAX_VALUE) == 0 && set(KV_SELF, "k", KV_MAX_VALUE + 1) == -E2BIG);
	check(get(KV_SELF, "k") == KV_MAX_VALUE && !memcmp(got, big, KV_MAX_VALUE));
	memset(got, 0, 4);
	check(kv_get(&kv, REQUEST(KV_SELF, 0, "k", got, 3)) == KV_MAX_VALUE && got[2] == big[2] && !got[3]);

	check(set(KV_SELF, key, 1) == -EINVAL && kv_set(&kv, REQUEST(KV_SELF, 2, "k", big, 1)) == -EINVAL);
	check(set(KV_SELF, memset(key, 'x', KV_MAX_KEY), 1) == 0 && delete(KV_SELF, key) == 0);
	check(set(KV_SELF, strcat(key, "x"), 1) == -E2BIG);
	check(kv_set(&kv, NULL) == -EFAULT && kv_set(&kv, REQUEST(KV_SELF, 0, "k", NULL, 1)) == -EFAULT);
	check(kv_get(&kv, REQUEST(KV_SELF, 0, "k", NULL, 1)) == -EFAULT && get(KV_SELF, "k") == KV_MAX_VALUE);
	check(delete(KV_SELF, "k") == 0 && delete(KV_SELF, "k") == -ENODATA && get(KV_SELF, "k") == -ENODATA);
}

static void permissions(void)
{
	struct kv_usage usage;

	for (uint32_t rights = 0; rights <= (KV_READ | KV_WRITE); rights++) {
		become(ALICE);
		check(set(KV_SELF, "k", 5) == 0 && kv_share(&kv, BOB, rights) == 0);
		become(BOB);
		check(get(KV_SELF, "k") == -ENODATA);
		check(get(ALICE, "k") == (rights & KV_READ ? 5 : -EPERM));
		check(get(ALICE, "absent") == (rights & KV_READ ? -ENODATA : -EPERM));
		check(set(ALICE, "k", 6) == (rights & KV_WRITE ? 0 : -EPERM));
		check(delete(ALICE, "k") == (rights & KV_WRITE ? 0 : -EPERM));
	}
	check(kv_usage(&kv, ALICE, &usage) == -EPERM && kv_set_quota(&kv, BOB, 1) == -EPERM);
	check(kv_audit(&kv) == -EPERM && get(4242, "k") == -EPERM);
	become(ALICE);
	check(kv_share(&kv, BOB, 0) == 0 && kv_share(&kv, BOB, 4) == -EINVAL);
	for (uint32_t guest = 0; guest <= KV_MAX_GUESTS; guest++)
		check(kv_share(&kv, 5000 + guest, KV_READ) == (guest < KV_MAX_GUESTS ? 0 : -ENOSPC));
	become(BOB);
	check(get(ALICE, "k") == -EPERM);
	become(0);
	check(get(ALICE, "k") == -EPERM);
}

static void quotas(void)
{
	struct kv_usage usage;
	char key[16];
	long error = 0;
	int count;

	become(0);
	check(kv_set_quota(&kv, BOB, 3 * KV_CHUNK) == 0 && kv_set_quota(&kv, 0, UINT64_MAX) == 0);
	become(BOB);
	check(!set(KV_SELF, "a", 1) && !set(KV_SELF, "b", 1) && !set(KV_SELF, "c", 1));
	check(set(KV_SELF, "d", 1) == -EDQUOT && set(KV_SELF, "a", KV_CHUNK) == -EDQUOT);
	check(set(KV_SELF, "b", 2) == 0 && get(KV_SELF, "a") == 1);
	check(kv_set(&kv, REQUEST(KV_SELF, KV_EVICT, "d", big, 3 * KV_CHUNK)) == -EDQUOT);
	check(kv_set(&kv, REQUEST(KV_SELF, KV_EVICT, "d", big, 1)) == 0);
	check(get(KV_SELF, "c") == -ENODATA && get(KV_SELF, "a") == 1 && get(KV_SELF, "b") == 2);
	check(kv_usage(&kv, KV_SELF, &usage) == 0 && usage.keys == 3 && usage.bytes == usage.quota);

	/* A user who fills the cache takes nothing from another. */
	become(0);
	for (count = 0; !error; count++) {
		sprintf(key, "%d", count);
		error = set(KV_SELF, key, KV_MAX_VALUE);
	}
	check(error == -ENOSPC && kv_set(&kv, REQUEST(KV_SELF, KV_EVICT, key, big, KV_MAX_VALUE)) == 0);
	check(get(KV_SELF, "0") == -ENODATA && kv_usage(&kv, BOB, &usage) == 0 && usage.keys == 3);
	check(delete(KV_SELF, key) == 0);
}

/* Starts a call whose buffer never arrives, and returns once it is waiting for it. */
static pid_t start_stalled(long (*operation)(const struct kv_library *, const struct kv_request *))
{
	volatile bool *stalled = map_pages(1, PROT_READ | PROT_WRITE, MAP_SHARED);
	pid_t child = start_child();

	if (!child) {
		char *page = map_pages(1, PROT_READ | PROT_WRITE, MAP_PRIVATE);
		struct uffdio_register range = { { (long)page, PAGE }, UFFDIO_REGISTER_MODE_MISSING, 0 };
		int faults = syscall(SYS_userfaultfd, 0);

		check(ioctl(faults, UFFDIO_API, &(struct uffdio_api){ .api = UFFD_API }) == 0);
		check(ioctl(faults, UFFDIO_REGISTER, &range) == 0);
		if (!start_child()) {
			*stalled = read(faults, &(struct uffd_msg){ 0 }, sizeof(struct uffd_msg)) > 0;
			_exit(0);
		}
		operation(&kv, REQUEST(KV_SELF, 0, "k", page, 10));
		_exit(1);
	}
	while (!*stalled)
		usleep(1000);
	return child;
}

static void stalled_callers(void)
{
	pid_t reader, writer;

	check(set(KV_SELF, "k", 10) == 0);
	reader = start_stalled(kv_get);
	writer = start_stalled(kv_set);
	check(kv_audit(&kv) == -EBUSY && get(KV_SELF, "k") == 10 && set(KV_SELF, "k", 20) == 0);
	check(kill(reader, SIGKILL) == 0 && kill(writer, SIGKILL) == 0);
	check(wait_for(reader) == SIGKILL && wait_for(writer) == SIGKILL);
	check(get(KV_SELF, "k") == 20 && !memcmp(got, big, 20));
}

int main(void)
{
	for (size_t i = 0; i < sizeof(big); i++)
		big[i] = i % 251 + 1;
	check(kv_open(&kv, NULL) == 0);
	sizes();
	permissions();
	quotas();
	stalled_callers();
	printf("%ld\n", kv_audit(&kv));
}
