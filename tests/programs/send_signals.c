/*
 * Starts a command, sends it a signal after each line that it prints, and says how it ended.
 * Unlike a shell, this tells an exit status from a signal, and ignores no signal for its child.
 *
 * usage: send_signals "NUMBER..." COMMAND...
 */
#include "harness.h"

int main(int argc, char **argv)
{
	char *numbers = argv[1], line[256];
	int ends[2], status;
	FILE *output;
	pid_t child;

	check(argc > 2 && pipe2(ends, O_CLOEXEC) == 0);
	child = start_child();
	if (!child) {
		check(dup2(ends[1], STDOUT_FILENO) == STDOUT_FILENO);
		check(execvp(argv[2], argv + 2) == 0);
	}
	close(ends[1]);
	output = fdopen(ends[0], "r");
	while (fgets(line, sizeof(line), output)) {
		fputs(line, stdout);
		if (*numbers)
			check(kill(child, strtol(numbers, &numbers, 10)) == 0);
	}
	status = wait_for(child);
	if (WIFSIGNALED(status))
		printf("signal %d\n", WTERMSIG(status));
	else
		printf("status %d\n", WEXITSTATUS(status));
}
