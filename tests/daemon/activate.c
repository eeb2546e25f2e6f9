/*
 * Stands in for a systemd socket with Accept=yes: runs the command for each connection, with that
 * as its standard input and output.
 *
 * usage: activate SOCKET COMMAND...
 */
#include <sys/socket.h>
#include <sys/un.h>

#include "harness.h"

int main(int argc, char **argv)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

	check(argc > 2 && strlen(argv[1]) < sizeof(address.sun_path));
	strcpy(address.sun_path, argv[1]);
	check(!bind(listener, (void *)&address, sizeof(address)) && !listen(listener, 4));
	puts("ready");
	fflush(stdout);
	for (;;) {
		int connection = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
		pid_t child = fork();

		check(connection >= 0 && child >= 0);
		if (!child) {
			check(dup2(connection, 0) == 0 && dup2(connection, 1) == 1);
			execvp(argv[2], argv + 2);
			_exit(127);
		}
		close(connection);
		wait_for(child);
	}
}
