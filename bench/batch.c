/* Makes calls a batch at a time, plainly or through anycall, or loads a program before a command. */
#include <anycall.h>
#include <spawn.h>
#include <sys/wait.h>

#include "getpids.h"
#include "workload.h"

#define NAME "underpass-bench"

static struct anycall *program;
static const char *paths[MAX_CALLS];
static uint32_t batch, stepped;

static void must(bool succeeded)
{
	if (!succeeded)
		errx(1, "%s", anycall_error());
}

static void get_pids(uint64_t count)
{
	struct getpids getpids = { .stepped = stepped };

	for (; count; count -= getpids.calls) {
		getpids.calls = count < batch ? count : batch;
		if (program)
			must(!anycall_run(program, &getpids, sizeof(getpids), NULL));
		else
			for (uint32_t i = 0; i < getpids.calls; i++)
				getpids.pid = getpid();
	}
	if (getpids.calls && getpids.pid != getpid())
		errx(1, "getpid gave %d", getpids.pid);
}

/* Opens a batch of unnamed files, and then closes them. */
static void open_and_close(uint64_t count)
{
	int fds[MAX_CALLS], results[MAX_CALLS];

	for (uint32_t files; count; count -= files) {
		files = count < batch ? count : batch;
		if (program) {
			must(!anycall_vopen(program, AT_FDCWD, paths, O_TMPFILE | O_RDWR, 0600, fds, files));
			must(!anycall_vclose(program, fds, results, files));
		} else {
			for (uint32_t i = 0; i < files; i++)
				fds[i] = open(paths[i], O_TMPFILE | O_RDWR, 0600);
			for (uint32_t i = 0; i < files; i++)
				results[i] = close(fds[i]);
		}
		for (uint32_t i = 0; i < files; i++)
			if (results[i])
				errx(1, "cannot open an unnamed file here");
	}
}

static int load_first(const char *object, char **command)
{
	pid_t child;
	int status;

	anycall_unload(NAME);
	must(anycall_load_file(NAME, object));
	if ((errno = posix_spawnp(&child, *command, NULL, NULL, command, environ)))
		err(127, "%s", *command);
	waitpid(child, &status, 0);
	anycall_unload(NAME);
	return status != 0;
}

int main(int argc, char **argv)
{
	bool files, plain;

	if (argc > 3 && !strcmp(argv[1], "load"))
		return load_first(argv[2], argv + 3);
	if (argc != 6 || !(batch = number(argv[3])) || batch > MAX_CALLS)
		errx(2, "usage: batch getpid|stepped|files plain|OBJECT BATCH WARM-UP COUNT\n"
			"       batch load OBJECT COMMAND...");
	files = !strcmp(argv[1], "files");
	plain = !strcmp(argv[2], "plain");
	stepped = !strcmp(argv[1], "stepped");
	for (uint32_t i = 0; i < batch; i++)
		paths[i] = ".";
	if (!plain)
		program = files ? anycall_vector() : anycall_load_file(NAME, argv[2]);
	must(plain || program);
	measure(files ? open_and_close : get_pids, argv + 4);
	if (!plain && !files)
		anycall_unload(NAME);
}
