/*
 * Starts itself through the wrapper in its arguments, in several states. Each time it must find the
 * descriptors, signal settings and limits that it would have found without the wrapper.
 */
#include <sys/resource.h>

#include "harness.h"

static void ignore_signals(void)
{
	signal(SIGPIPE, SIG_IGN);
	signal(SIGHUP, SIG_IGN);
	signal(SIGINT, SIG_IGN);
}

static void ignore_children(void)
{
	signal(SIGCHLD, SIG_IGN);
}

static void block_signals(void)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGTERM);
	sigaddset(&set, SIGCHLD);
	sigaddset(&set, SIGRTMIN + 6);
	check(!sigprocmask(SIG_BLOCK, &set, NULL));
}

static void close_input(void)
{
	close(0);
}

static void close_all(void)
{
	for (int fd = 0; fd < 3; fd++)
		close(fd);
}

static void change_limits(void)
{
	check(dup2(1, 9) == 9);
	check(!setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 100, 1000 }));
	check(!setpriority(PRIO_PROCESS, 0, 5));
}

static void describe(char *text)
{
	struct sigaction action;
	struct rlimit files;
	sigset_t set;

	text += sprintf(text, "open");
	for (int fd = 0; fd < 64; fd++)
		if (fcntl(fd, F_GETFD) >= 0)
			text += sprintf(text, " %d", fd);
	sigprocmask(SIG_BLOCK, NULL, &set);
	for (int number = 1; number < NSIG; number++) {
		if (!sigaction(number, NULL, &action) && action.sa_handler == SIG_IGN)
			text += sprintf(text, ", ignores %d", number);
		if (sigismember(&set, number) == 1)
			text += sprintf(text, ", blocks %d", number);
	}
	getrlimit(RLIMIT_NOFILE, &files);
	sprintf(text, ", files %ld, nice %d", files.rlim_cur, getpriority(PRIO_PROCESS, 0));
}

/* Standard output may be closed, and the wrapper's status may be its own, so this uses a file. */
static int compare(const char *expected)
{
	char found[4096];
	FILE *verdicts;

	describe(found);
	for (int i = 0; i < ROUNDS; i++)
		tick();
	verdicts = fopen("verdicts", "a");
	check(verdicts);
	if (strcmp(found, expected))
		fprintf(verdicts, "expected [%s], found [%s]\n", expected, found);
	else
		fputs("same\n", verdicts);
	return fclose(verdicts);
}

int main(int argc, char **argv)
{
	void (*const states[])(void) = { ignore_signals, ignore_children, block_signals,
					 close_input,	 change_limits,	  close_all };
	char expected[4096], *self = argv[0];

	if (getenv("EXPECTED"))
		return compare(getenv("EXPECTED"));
	memmove(argv, argv + 1, (argc - 1) * sizeof(*argv));
	argv[argc - 1] = self;
	for (size_t i = 0; i < COUNT(states); i++) {
		pid_t child = fork();
		int status;

		if (!child) {
			check(dup2(open("/dev/null", O_WRONLY | O_CLOEXEC), 1) == 1);
			closefrom(3);
			states[i]();
			describe(expected);
			setenv("EXPECTED", expected, 1);
			execvp(argv[0], argv);
			_exit(127);
		}
		check(waitpid(child, &status, 0) == child && WIFEXITED(status));
		printf("%d ", WEXITSTATUS(status));
		fflush(stdout);
	}
}
