/* Leaves as many threads as its argument says asleep in calls that a trace made, and prints "ready". */
#include <dirent.h>

#include "harness.h"

static int never[2];

static ONE_COPY void read_twice(long first, long second)
{
	long fds[] = { first, second };
	char byte;

	for (long i = 0; i < opaque(2); i++)
		call(SYS_read, fds[i], (long)&byte, 1);
}

static void *sleep_in_chain(void *unused)
{
	read_twice(-1, never[0]);
	return unused;
}

static bool is_reading(const char *tid)
{
	char path[300], text[16] = "";
	int fd;

	sprintf(path, "/proc/self/task/%s/syscall", tid);
	fd = open(path, O_RDONLY);
	check(fd >= 0 && read(fd, text, sizeof(text) - 1) > 0 && !close(fd));
	return !strncmp(text, STRING(SYS_read) " ", 2);
}

int main(int argc, char **argv)
{
	const struct dirent *entry;
	pthread_attr_t small;
	pthread_t thread;
	DIR *threads;

	check(argc == 2 && !pipe(never));
	for (int i = 0; i < ROUNDS; i++)
		read_twice(-1, -1);
	check(!pthread_attr_init(&small) && !pthread_attr_setstacksize(&small, 16 * PAGE));
	for (int i = atoi(argv[1]); i > 0; i--)
		check(!pthread_create(&thread, &small, sleep_in_chain, NULL));
	threads = opendir("/proc/self/task");
	check(threads);
	while ((entry = readdir(threads)))
		while (atoi(entry->d_name) && atoi(entry->d_name) != getpid() &&
		       !is_reading(entry->d_name))
			usleep(1000);
	puts("ready");
	fflush(stdout);
	pause();
}
