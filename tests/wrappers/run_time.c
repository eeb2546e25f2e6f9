/* Prints the least time in nanoseconds that the command in argv takes, from its fork to its end. */
#include <limits.h>
#include <stdio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define ROUNDS 9

static long now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000 + time.tv_nsec;
}

int main(int argc, char **argv)
{
	long least = LONG_MAX;

	for (int round = 0; argc > 1 && round < ROUNDS; round++) {
		long start = now(), took;
		int status;

		if (!fork()) {
			execvp(argv[1], argv + 1);
			_exit(127);
		}
		if (wait(&status) < 0 || status)
			return 1;
		took = now() - start;
		if (took < least)
			least = took;
	}
	printf("%ld\n", least);
	return 0;
}
