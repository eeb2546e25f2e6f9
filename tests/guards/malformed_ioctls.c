/* Each malformed request is refused with its reason, and leaves the session as it was. */
#include "session.h"

#define BAD_POINTER 8UL
#define KERNEL_POINTER 0xffffffff81000000UL

static struct session session;

/* Expects `error` for a copy of `valid` with one field changed. */
#define EXPECT(error, fd, number, valid, field, value)               \
	({                                                           \
		typeof((void)0, valid) changed = valid;              \
                                                                     \
		changed.field = value;                               \
		check(refusal(fd, number, &changed) == error);       \
		changed;                                             \
	})

#define EXPECT_INSTALL(error, field, value) \
	explained(EXPECT(error, session.fd, UP_IOC_INSTALL, valid, field, value))

static void explained(struct up_install request)
{
	check(request.reason[0] && memchr(request.reason, 0, sizeof(request.reason)));
	puts(request.reason);
}

static void bad_arguments(void)
{
	static const unsigned long requests[] = { UP_IOC_INFO,	 UP_IOC_READ,	UP_IOC_INSTALL,
						  UP_IOC_DECIDE, UP_IOC_SITE,	UP_IOC_TOTALS,
						  UP_IOC_FORGET };
	static char zeros[PAGE];

	for (size_t i = 0; i < COUNT(requests); i++) {
		check(refusal(session.fd, requests[i], (void *)BAD_POINTER) == EFAULT);
		check(refusal(session.fd, requests[i], (void *)KERNEL_POINTER) == EFAULT);
		check(refusal(session.fd, requests[i] + (8 << _IOC_SIZESHIFT), zeros) == ENOTTY);
	}
	/* These two once had a field less, and so another number. */
	check(ioctl(session.fd, UP_IOC_TIMES - (8 << _IOC_SIZESHIFT), zeros) == 0);
	memset(zeros, 0, sizeof(zeros));
	check(refusal(session.fd, UP_IOC_FRAGMENT - (8 << _IOC_SIZESHIFT), zeros) == ESRCH);
	check(refusal(session.fd, _IO(UP_IOC_MAGIC, 200), NULL) == ENOTTY);
	check(read(session.fd, zeros, sizeof(struct up_event) - 1) == -1 && errno == EINVAL);
	check(write(session.fd, zeros, PAGE) == -1 && errno == EINVAL);
	check(mmap(NULL, PAGE, PROT_READ, MAP_SHARED, session.fd, 0) == MAP_FAILED);
}

static void bad_configurations(void)
{
	int fd = open_device();

	check(refusal(fd, UP_IOC_ENROL, NULL) == EINVAL);
	check(refusal(fd, UP_IOC_CONFIGURE, (void *)BAD_POINTER) == EFAULT);
	EXPECT(EPROTO, fd, UP_IOC_CONFIGURE, usual_config, version, UP_ABI_VERSION + 1);
	EXPECT(EINVAL, fd, UP_IOC_CONFIGURE, usual_config, flags, 1U << 31);
	EXPECT(EINVAL, fd, UP_IOC_CONFIGURE, usual_config, window_calls, 0);
	EXPECT(EINVAL, fd, UP_IOC_CONFIGURE, usual_config, near_ns, UP_MAX_NEAR_NS + 1);
	check(!refusal(fd, UP_IOC_CONFIGURE, &usual_config));
	check(refusal(fd, UP_IOC_CONFIGURE, &usual_config) == EBUSY);

	/* One session's names mean nothing in another. */
	check(refusal(fd, UP_IOC_SITE,
		      &(struct up_site_counts){ .process = session.hot.process,
						.site = session.hot.site }) == ESRCH);
	check(close(fd) == 0);
}

static void bad_reads(void)
{
	static char page[UP_PAGE_SIZE];
	struct up_read valid = { .process = session.hot.process,
				 .flags = UP_READ_CODE,
				 .address = session.hot.site & -PAGE,
				 .buffer = (uint64_t)page };

	EXPECT(ESRCH, session.fd, UP_IOC_READ, valid, process, -1);
	EXPECT(EINVAL, session.fd, UP_IOC_READ, valid, flags, 2);
	EXPECT(EINVAL, session.fd, UP_IOC_READ, valid, reserved, 1);
	EXPECT(EINVAL, session.fd, UP_IOC_READ, valid, address, valid.address + 1);
	EXPECT(EFAULT, session.fd, UP_IOC_READ, valid, buffer, KERNEL_POINTER);
	for (valid.flags = 0; valid.flags <= UP_READ_CODE; valid.flags++)
		check(EXPECT(0, session.fd, UP_IOC_READ, valid, address, KERNEL_POINTER).status ==
		      (valid.flags ? UP_PAGE_NOT_EXECUTABLE : UP_PAGE_ABSENT));
}

static void bad_decisions(void)
{
	struct up_decide decide = { .process = session.hot.process, .site = session.hot.site };
	struct up_site_counts counts = { .process = session.hot.process, .site = session.hot.site };

	EXPECT(ESRCH, session.fd, UP_IOC_DECIDE, decide, process, -1);
	EXPECT(ENOENT, session.fd, UP_IOC_DECIDE, decide, site, 1);
	EXPECT(EINVAL, session.fd, UP_IOC_DECIDE, decide, flags, 1U << 31);
	EXPECT(ENOENT, session.fd, UP_IOC_SITE, counts, site, 1);
	EXPECT(EINVAL, session.fd, UP_IOC_SITE, counts, reserved, 1);
	check(refusal(session.fd, UP_IOC_FORGET, &(__u32){ -1 }) == ESRCH);
	check(refusal(session.fd, UP_IOC_FORGET, &session.hot.process) == EBUSY);
}

static void bad_installs(struct up_install valid)
{
	EXPECT_INSTALL(ESTALE, generation, valid.generation + 1);
	EXPECT_INSTALL(E2BIG, code_size, UP_MAX_CODE + 1);
	EXPECT_INSTALL(E2BIG, code_size, -1);
	EXPECT_INSTALL(E2BIG, point_count, UP_MAX_POINTS + 1);
	EXPECT_INSTALL(E2BIG, point_count, -1);
	EXPECT_INSTALL(EINVAL, code_size, 0);
	EXPECT_INSTALL(EINVAL, point_count, 0);
	EXPECT_INSTALL(EINVAL, epilogue, valid.code_size + 1);
	EXPECT_INSTALL(EINVAL, epilogue, 1);
	EXPECT(ESRCH, session.fd, UP_IOC_INSTALL, valid, process, -1);
	EXPECT(ENOENT, session.fd, UP_IOC_INSTALL, valid, site, 1);
	EXPECT(EFAULT, session.fd, UP_IOC_INSTALL, valid, code, KERNEL_POINTER);
	EXPECT(EFAULT, session.fd, UP_IOC_INSTALL, valid, points, KERNEL_POINTER);
}

static void bad_points(struct up_install valid)
{
	const uint64_t ip = session.hot.site;
	const struct up_point tables[][3] = {
		{ { ip, .offset = 1 }, { ip, .offset = 2 }, { ip, .offset = 3 } },
		{ { ip, .offset = 0 }, { ip, .offset = 3 }, { ip, .offset = 2 } },
		{ { ip, .offset = 0 }, { ip, .offset = 1 }, { ip, .offset = -1 } },
		{ { ip, .offset = 0 }, { ip, .offset = 1 }, { ip, .offset = 2, .kind = UP_EXIT_KINDS } },
		/* A return to either of these with sysret would go wrong in ring 0. */
		{ { ip, .offset = 0 }, { ip, .offset = 1 }, { KERNEL_POINTER, .offset = 2 } },
		{ { ip, .offset = 0 }, { ip, .offset = 1 }, { 1UL << 62, .offset = 2 } },
	};

	valid.point_count = COUNT(tables[0]);
	for (size_t i = 0; i < COUNT(tables); i++)
		EXPECT_INSTALL(EINVAL, points, (uint64_t)tables[i]);
}

int main(void)
{
	struct up_install valid;
	struct up_point point;

	start_session(&session, "1000");
	await_empty_arena(session.fd);
	point = point_at_site(&session);
	valid = install_request(&session, CODE(LEAVE), &point);

	bad_arguments();
	bad_configurations();
	bad_reads();
	bad_decisions();
	bad_installs(valid);
	bad_points(valid);

	check(arena_used(session.fd) == 0);
	fflush(stdout);
	check(!refusal(session.fd, UP_IOC_INSTALL, &valid));
	check(wait_for(session.subject) == 0);
	check(totals_of(&session).counts.exits[UP_EXIT_UNSUPPORTED] >= 800);
}
