/* The least that a supervisor does, for tests that speak to the module themselves. */
#pragma once

#include <sys/ioctl.h>
#include <underpass.h>

#include "harness.h"

/* A session with one subject, which the module holds at its hot site until it has an answer. */
struct session {
	int fd;
	pid_t subject;
	struct up_event hot;
};

static const struct up_config usual_config = {
	.version = UP_ABI_VERSION,
	.flags = UP_CONFIG_HOLD,
	.window_calls = 1 << 30,
	/* More than the dynamic loader makes from any site. */
	.hot_calls = 100,
	.rest_ms = 1,
	.max_rest_ms = 1,
	.near_ns = UP_MAX_NEAR_NS,
};

/* The error of an ioctl, or 0. */
static inline int refusal(int fd, unsigned long request, const void *argument)
{
	return ioctl(fd, request, argument) ? errno : 0;
}

static inline int open_device(void)
{
	int fd = open("/dev/underpass", O_RDWR | O_CLOEXEC);

	check(fd >= 0);
	return fd;
}

static inline void start_session(struct session *session, const char *rounds)
{
	session->fd = open_device();
	check(!refusal(session->fd, UP_IOC_CONFIGURE, &usual_config));
	session->subject = start_child();
	if (!session->subject) {
		check(!refusal(session->fd, UP_IOC_ENROL, NULL));
		check(execlp("subject", "subject", rounds, NULL) == 0);
	}
	check(read(session->fd, &session->hot, sizeof(session->hot)) == sizeof(session->hot));
	check(session->hot.kind == UP_EVENT_HOT && session->hot.nr == SYS_getppid);
}

/* Lets the subject run on natively, and returns how it ended. */
static inline int end_session(struct session *session)
{
	check(close(session->fd) == 0);
	return wait_for(session->subject);
}

struct code {
	const uint8_t *start, *end;
};

/* Assembles a trace. Constants from underpass.h can be spliced in with STRING. */
#define CODE(text)                                                                     \
	({                                                                             \
		struct code code;                                                      \
                                                                                       \
		asm(".pushsection .rodata; 98:" text "; 99: .popsection;"              \
		    "lea 98b(%%rip), %0; lea 99b(%%rip), %1"                           \
		    : "=r"(code.start), "=r"(code.end));                               \
		code;                                                                  \
	})

#define SLOT(name) STRING(UP_SLOT_##name) "(%%rsp)"
#define LEAVE "movl $1, " SLOT(EXIT) ";"
#define MASK(reg) "pext " SLOT(LOW) ", %%" reg ", %%" reg ";"
#define SPEND(amount)                                                                  \
	"mov " SLOT(BUDGET) ", %%r8; lea " amount ", %%r8; mov %%r8, " SLOT(BUDGET) ";" \
	"pext " SLOT(HIGH) ", %%r8, %%r8; movzbl " STRING(UP_PROBE_DISPLACEMENT) "(%%r8), %%r8d;"

/* A point that goes back to user space at the site, as if no trace had run. */
static inline struct up_point point_at_site(const struct session *session)
{
	return (struct up_point){ .ip = session->hot.site, .kind = UP_EXIT_UNSUPPORTED };
}

static inline struct up_install install_request(const struct session *session, struct code code,
						const struct up_point *point)
{
	return (struct up_install){
		.process = session->hot.process,
		.generation = session->hot.generation,
		.site = session->hot.site,
		.code = (uint64_t)code.start,
		.code_size = code.end - code.start,
		.epilogue = code.end - code.start,
		.points = (uint64_t)point,
		.point_count = 1,
	};
}

static inline struct up_totals totals_of(const struct session *session)
{
	struct up_totals totals = { 0 };

	check(!refusal(session->fd, UP_IOC_TOTALS, &totals));
	return totals;
}

static inline uint64_t arena_used(int fd)
{
	struct up_info info = { 0 };

	check(!refusal(fd, UP_IOC_INFO, &info));
	return info.arena_used;
}

/* Traces are freed some time after they are dropped. */
static inline void await_empty_arena(int fd)
{
	for (int patience = 300; arena_used(fd); usleep(100000))
		check(patience--);
}
