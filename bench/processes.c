/*
 * Starts processes that each copy blocks from /dev/zero to /dev/null and then
 * stay alive. Once all have done so, prints the peak resident memory of its own
 * parent, which is the supervisor, in bytes.
 */
#include <fcntl.h>
#include <sys/wait.h>

#include "workload.h"

static void copy(uint64_t count)
{
	int from = open("/dev/zero", O_RDONLY), to = open("/dev/null", O_WRONLY);
	char block[64];

	while (count--)
		if (read(from, block, sizeof(block)) < 0 || write(to, block, sizeof(block)) < 0)
			err(1, "copy");
}

static uint64_t peak_memory(pid_t pid)
{
	char line[256];
	uint64_t kib;
	FILE *status;

	snprintf(line, sizeof(line), "/proc/%d/status", pid);
	status = fopen(line, "r");
	if (!status)
		err(1, "%s", line);
	while (fgets(line, sizeof(line), status))
		if (sscanf(line, "VmHWM: %" SCNu64, &kib) == 1)
			return kib * 1024;
	errx(1, "the parent's status has no VmHWM");
}

int main(int argc, char **argv)
{
	int ready[2], done[2], status;
	char byte;

	if (argc != 3)
		errx(2, "usage: processes PROCESSES BLOCKS");
	if (pipe(ready) || pipe(done))
		err(1, "pipe");
	for (uint64_t left = number(argv[1]); left; left--) {
		pid_t child = fork();

		if (child < 0)
			err(1, "fork");
		if (child)
			continue;
		close(done[1]);
		copy(number(argv[2]));
		close(ready[1]);
		_exit(read(done[0], &byte, 1));
	}
	/* A pipe ends when its last writer has closed it. */
	close(ready[1]);
	if (read(ready[0], &byte, 1))
		err(1, "read");
	printf("%" PRIu64 "\n", peak_memory(getppid()));
	close(done[1]);
	while (wait(&status) > 0)
		if (status)
			errx(1, "a child failed");
}
