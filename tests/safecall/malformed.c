/* Hands the module libraries that break its rules, with no other check in the way. */
#include <underpass/safecall.h>

#include "harness.h"
#include "underpass.h"

#define ENDBR "\xf3\x0f\x1e\xfa"
#define BODY_AT 4

static int control;
static char image[2 * PAGE];
static struct up_safe_entry entries[UP_SAFE_MAX_ENTRIES];
static uint32_t relocation;
static struct up_safe_load load;

/* A library whose one function is `body` and a return. */
static void start(const char *body, size_t size)
{
	memcpy(mempcpy(mempcpy(image, ENDBR, BODY_AT), body, size), "\xc3", 1);
	entries[0] = (struct up_safe_entry){ "only", 0 };
	load = (struct up_safe_load){
		.version = UP_SAFE_VERSION, .ring = 1, .name = "trial",
		.image = (uint64_t)image, .text_size = BODY_AT + size + 1,
		.data_start = PAGE, .file_size = 2 * PAGE, .image_size = 3 * PAGE,
		.entries = (uint64_t)entries, .entry_count = 1,
		.relocations = (uint64_t)&relocation,
	};
}

static int submit(void)
{
	return ioctl(control, UP_IOC_SAFE_LOAD, &load) ? errno : 0;
}

static int unload(void)
{
	return ioctl(control, UP_IOC_SAFE_UNLOAD, load.name) ? errno : 0;
}

static void expect(int line, int error, const char *reason, uint32_t at)
{
	int got = submit();

	if (got != error || !strstr(load.reason, reason) || (error && load.refused_at != at)) {
		fprintf(stderr, "line %d: error %d at %#x: %s\n", line, got, load.refused_at, load.reason);
		exit(1);
	}
	check(unload() == (error ? ENOENT : 0));
}

#define BAD_CODE(body, reason) (start(body, sizeof(body) - 1), expect(__LINE__, EINVAL, reason, BODY_AT))
#define GOOD_CODE(body, its_ring) \
	(start(body, sizeof(body) - 1), load.ring = its_ring, expect(__LINE__, 0, "", 0))
#define BAD_REQUEST(change, error, reason) \
	(start("\x48\xb8" ENDBR ENDBR, 10), change, expect(__LINE__, error, reason, UP_SAFE_NOWHERE))

static void code(void)
{
	GOOD_CODE("\xeb\x00", 2);
	GOOD_CODE("\xe8\xf7\xef\xff\xff", 1); /* call the runtime */
	BAD_CODE("\xe8\xf8\xef\xff\xff", "out of the library");
	BAD_CODE("\xeb\x01", "out of the library");
	BAD_CODE("\x74\xf9", "out of the library");
	BAD_CODE("\xe3\x7f", "out of the library");
	BAD_CODE("\x0f\x84\x00\x10\x00\x00", "out of the library");
	BAD_CODE("\xeb\xfb", "middle of an instruction");
	BAD_CODE("\x66\xeb\x00", "operand-size prefix");
	BAD_CODE("\xff\xe0", "indirect");
	BAD_CODE("\x41\xff\xd3", "indirect");
	BAD_CODE("\xff\x25\x00\x00\x00\x00", "indirect");
	BAD_CODE("\xff\x18", "indirect"); /* far call */
	BAD_CODE("\x48\xcf", "indirect"); /* iretq */
	BAD_CODE("\x0f\x05", "safe_syscall");
	BAD_CODE("\xcd\x80", "safe_syscall");
	BAD_CODE("\x0f\xb9\xf0", "safe_call"); /* RETS */
	BAD_CODE("\x64\x48\x8b\x00", "thread-local");
	BAD_CODE("\x48\x8b\x05\x00\x00\x01\x00", "data outside");
	BAD_CODE("\x0f\x57\xc0", "only integer"); /* xorps */
	BAD_CODE("\xc5\xf8\x77", "only integer"); /* vzeroupper */
	BAD_CODE("\xd9\xe8", "only integer"); /* fld1 */
	BAD_CODE("\x9d", "only integer"); /* popf */
	BAD_CODE("\x0f\x01\xf8", "only integer"); /* swapgs */
	BAD_CODE("\xc7\xf8\x00\x00\x00\x00", "only integer"); /* xbegin */
	BAD_CODE("\x48\xb8", "no instruction");
	BAD_CODE("\x0f\x20\xc0", "needs ring 0");
	BAD_CODE("\xfa", "needs ring 0");
	GOOD_CODE("\x0f\x20\xc0", 0);
}

static void requests(void)
{
	BAD_REQUEST(load.version++, EPROTO, "");
	BAD_REQUEST(load.reserved = 1, EINVAL, "malformed");
	BAD_REQUEST(load.grants.user_count = UP_MAX_GRANTS + 1, EINVAL, "malformed");
	BAD_REQUEST(load.name[0] = '\033', EINVAL, "its name");
	BAD_REQUEST(memset(load.name, 'x', sizeof(load.name)), EINVAL, "its name");
	BAD_REQUEST(load.ring = 3, EINVAL, "its ring");
	BAD_REQUEST(load.entry_count = 0, EINVAL, "entries");
	BAD_REQUEST(load.entry_count = UP_SAFE_MAX_ENTRIES + 1, EINVAL, "entries");
	BAD_REQUEST(load.text_size = 0, EINVAL, "no code");
	BAD_REQUEST(load.image_size = UINT32_MAX, EINVAL, "larger");
	BAD_REQUEST(load.data_start = 0, EINVAL, "out of order");
	BAD_REQUEST(load.data_start++, EINVAL, "out of order");
	BAD_REQUEST(load.data_start = 4 * PAGE, EINVAL, "out of order");
	BAD_REQUEST(load.file_size = 4 * PAGE, EINVAL, "out of order");
	BAD_REQUEST(load.image = 0, EFAULT, "");
	BAD_REQUEST(load.entries = 0, EFAULT, "");
	BAD_REQUEST(entries[0].name[0] = 0, EINVAL, "malformed name");
	BAD_REQUEST(entries[load.entry_count++] = entries[0], EINVAL, "same name");
	BAD_REQUEST(entries[0].function = BODY_AT + 2, EINVAL, "no instruction");
	BAD_REQUEST(entries[0].function = UINT32_MAX, EINVAL, "no instruction");
	BAD_REQUEST(entries[0].function = BODY_AT, EINVAL, "endbr64");
	BAD_REQUEST((load.relocation_count = 1, relocation = 0), EINVAL, "relocation");
	BAD_REQUEST((load.relocation_count = 1, relocation = 2 * PAGE - 7), EINVAL, "relocation");
	BAD_REQUEST((load.relocation_count = 1, relocation = UINT32_MAX), EINVAL, "relocation");
	BAD_REQUEST(load.relocation_count = UINT32_MAX, EINVAL, "relocations");
}

#define BAD_INSTALL(change)                                                               \
	do {                                                                              \
		struct up_safe_variable variables[] = { { "one", 0, 8, 1, 0, 0 },         \
							{ "two", 8, 8, 1, 8, 0 } };       \
		struct up_safe_install install = { load, (uint64_t)variables, 2, UP_SAFE_UPGRADE }; \
											  \
		change;                                                                   \
		check(ioctl(control, UP_IOC_SAFE_INSTALL, &install) && errno == EINVAL);  \
	} while (0)

/* A request that is well formed gets as far as ENOENT, since nothing is loaded. */
static void layouts_and_grants(void)
{
	struct up_regrant change = { .name = "trial" };

	start("", 0);
	check(ioctl(control, UP_IOC_SAFE_INSTALL, &(struct up_safe_install){ load, 0, 0, UP_SAFE_UPGRADE }) &&
	      errno == ENOENT);
	BAD_INSTALL(install.mode++);
	BAD_INSTALL(install.load.grants.user_count = 1);
	BAD_INSTALL(install.variable_count = UINT32_MAX);
	BAD_INSTALL(variables[1].offset = 7);
	BAD_INSTALL(variables[1].offset = UINT32_MAX);
	BAD_INSTALL(variables[1].size = 2 * PAGE);
	BAD_INSTALL(variables[1].reserved = 1);
	BAD_INSTALL(memset(variables[1].name, 'x', UP_SAFE_NAME_SIZE));

	check(ioctl(control, UP_IOC_SAFE_GRANT, &change) && errno == ENOENT);
	check(submit() == 0 && ioctl(control, UP_IOC_SAFE_GRANT, &change) == 0);
	change.how = UP_GRANTS_REMOVE + 1;
	check(ioctl(control, UP_IOC_SAFE_GRANT, &change) && errno == EINVAL);
	change = (struct up_regrant){ .name = "trial", .grants.group_count = UP_MAX_GRANTS + 1 };
	check(ioctl(control, UP_IOC_SAFE_GRANT, &change) && errno == EINVAL && unload() == 0);
}

/* The callers' device installs nothing, and an address does not outlive its library. */
static void devices(void)
{
	struct safecall link;
	uint64_t old, new;

	start("\x6a\x07\x58", 3); /* 7 to %rax */
	check(safecall_open(&link) == 0);
	check(ioctl(link.fd, UP_IOC_SAFE_LOAD, &load) == -1 && errno == ENOTTY);
	check(submit() == 0 && submit() == EEXIST);
	check(ioctl(link.fd, UP_IOC_SAFE_UNLOAD, load.name) == -1 && errno == ENOTTY);
	check(safecall_find(&link, "trial", "only", &old) == 0 && safecall(&link, old, 0, 0, 0, 0, 0) == 7);
	check(unload() == 0 && submit() == 0 && safecall_find(&link, "trial", "only", &new) == 0);
	check(safecall(&link, new, 0, 0, 0, 0, 0) == 7 && safecall(&link, old, 0, 0, 0, 0, 0) == -ENOENT);
	check(safecall_gate(control, new, 0, 0, 0, 0) == -ENOTTY);

	check(seteuid(1000) == 0 && unload() == EPERM && submit() == EPERM);
	check(seteuid(0) == 0 && unload() == 0);
}

int main(void)
{
	control = open("/dev/underpass", O_RDWR);
	code();
	requests();
	layouts_and_grants();
	devices();
	puts("refused");
}
