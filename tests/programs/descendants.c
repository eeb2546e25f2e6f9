/*
 * Makes a hot run of calls in a descendant only.
 *
 * usage: descendants thread|fork|exec|spawn|exec-from-thread
 */
#include <spawn.h>

#include "harness.h"

static char *again[] = { "descendants", "run", NULL };

static void *run(void *argument UNUSED)
{
	for (int i = 0; i < 4 * ROUNDS; i++)
		tick();
	puts("ran");
	return NULL;
}

static void *execute(void *argument UNUSED)
{
	execv("/proc/self/exe", again);
	check(!"executed");
}

int main(int argc, char **argv)
{
	pid_t child;

	check(argc == 2);
	if (!strcmp(argv[1], "run")) {
		run(NULL);
	} else if (!strcmp(argv[1], "thread")) {
		join(start_thread(run, NULL));
	} else if (!strcmp(argv[1], "exec")) {
		execute(NULL);
	} else if (!strcmp(argv[1], "exec-from-thread")) {
		join(start_thread(execute, NULL));
	} else if (!strcmp(argv[1], "spawn")) {
		check(posix_spawn(&child, "/proc/self/exe", NULL, NULL, again, environ) == 0);
		check(wait_for(child) == 0);
	} else {
		check(!strcmp(argv[1], "fork"));
		child = start_child();
		if (child)
			check(wait_for(child) == 0);
		else
			run(NULL);
	}
}
