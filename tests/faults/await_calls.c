/*
 * Waits until a supervisor's session has seen, or bypassed, more calls. Then prints how many it has
 * bypassed in all. This is the evidence for a supervisor that is killed before it can report.
 *
 * usage: await_calls SUPERVISOR_PID seen|bypassed CALLS
 */
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/pidfd.h>
#include <sys/stat.h>

#include "harness.h"
#include "underpass.h"

#define MOST_DESCRIPTORS 16

/* The pauses grow, so that on a slow host the looking does not crowd the program out. */
static void pause_unless_ended(int supervisor)
{
	static int ms;

	ms += 2;
	check(poll(&(struct pollfd){ .fd = supervisor, .events = POLLIN }, 1, ms) == 0);
}

static int borrow_session(int supervisor)
{
	struct stat device, found;

	check(stat("/dev/underpass", &device) == 0);
	for (;; pause_unless_ended(supervisor)) {
		for (int number = 0; number < MOST_DESCRIPTORS; number++) {
			int copy = pidfd_getfd(supervisor, number, 0);

			if (copy < 0)
				continue;
			check(fstat(copy, &found) == 0);
			if (found.st_rdev == device.st_rdev)
				return copy;
			close(copy);
		}
	}
}

static uint64_t count(int session, bool entered_too)
{
	struct up_totals totals;

	check(ioctl(session, UP_IOC_TOTALS, &totals) == 0);
	return totals.counts.bypassed + (entered_too ? totals.entered : 0);
}

int main(int argc, char **argv)
{
	check(argc == 4);

	bool seen = strcmp(argv[2], "seen") == 0;
	int supervisor = pidfd_open(atoi(argv[1]), 0);

	check(supervisor >= 0);

	int session = borrow_session(supervisor);
	uint64_t goal = count(session, seen) + atol(argv[3]);

	while (count(session, seen) < goal)
		pause_unless_ended(supervisor);
	printf("%lu\n", count(session, false));
}
