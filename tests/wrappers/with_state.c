/*
 * Runs a command with a standard descriptor that is of no use, and prints how the command ended.
 *
 * usage: with_state DESCRIPTOR closed|full|broken|ignored COMMAND...
 *
 * "broken" is a pipe without a reader, and "ignored" the same with SIGPIPE ignored. Standard output
 * is otherwise /dev/null.
 */
#include "harness.h"

static void spoil(int fd, const char *state)
{
	int ends[2];

	if (!strcmp(state, "closed")) {
		close(fd);
	} else if (!strcmp(state, "full")) {
		check(dup2(open("/dev/full", O_WRONLY | O_CLOEXEC), fd) == fd);
	} else {
		check(!pipe2(ends, O_CLOEXEC) && !close(ends[0]) && dup2(ends[1], fd) == fd);
		signal(SIGPIPE, strcmp(state, "ignored") ? SIG_DFL : SIG_IGN);
	}
}

int main(int argc, char **argv)
{
	pid_t child;
	int status;

	check(argc > 3);
	child = fork();
	if (!child) {
		check(dup2(open("/dev/null", O_WRONLY | O_CLOEXEC), 1) == 1);
		spoil(atoi(argv[1]), argv[2]);
		execvp(argv[3], argv + 3);
		_exit(127);
	}
	check(waitpid(child, &status, 0) == child);
	if (WIFEXITED(status))
		printf("status %d\n", WEXITSTATUS(status));
	else
		printf("signal %d\n", WTERMSIG(status));
}
