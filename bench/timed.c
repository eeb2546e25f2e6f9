/* Times a whole command. Run under the supervisor, it leaves the supervisor's own time out. */
#include <fcntl.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "workload.h"

static uint64_t nanoseconds(struct timeval time)
{
	return time.tv_sec * UINT64_C(1000000000) + time.tv_usec * 1000;
}

int main(int argc, char **argv)
{
	posix_spawn_file_actions_t actions;
	struct rusage usage;
	uint64_t start;
	pid_t child;
	int status;

	if (argc < 2)
		errx(2, "usage: timed COMMAND...");
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
	start = now(CLOCK_MONOTONIC);
	if ((errno = posix_spawnp(&child, argv[1], &actions, NULL, argv + 1, environ)))
		err(127, "%s", argv[1]);
	if (wait4(child, &status, 0, &usage) < 0)
		err(1, "wait4");
	if (status)
		return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
	report(now(CLOCK_MONOTONIC) - start,
	       nanoseconds(usage.ru_utime) + nanoseconds(usage.ru_stime));
}
