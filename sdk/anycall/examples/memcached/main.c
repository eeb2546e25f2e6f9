/* Runs loop.c in the kernel, or as ordinary code where it cannot. */
#include <anycall.h>

#include "setup.h"

int serve(struct server *server);

int main(int argc, char **argv)
{
	static struct server server;
	struct anycall *program;
	int error = 0;

	if (argc != 3)
		errx(2, "usage: %s ADDRESS PORT", argv[0]);
	set_up(&server, argv[1], argv[2]);
	program = anycall_open("memcached");
	while (program && !error && !anycall_run(program, &server, sizeof(server), &error))
		;
	if (!error)
		warnx("%s; making plain calls", anycall_error());
	while (!error)
		error = serve(&server);
	errx(1, "cannot wait for events: %s", strerror(error));
}
