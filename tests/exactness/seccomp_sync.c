/* A filter that another thread installs applies to a running chain from its very next call. */
#include "filter.h"

static volatile long rounds, installed;

static void *run(void *argument UNUSED)
{
	for (long after = 0; after < ROUNDS; rounds++) {
		long due = installed, result = call(SYS_getppid, MARK, 0, 0);

		check(!due || result == -EXDEV);
		after += due;
	}
	return NULL;
}

int main(void)
{
	pthread_t thread = start_thread(run, NULL);

	while (rounds < ROUNDS)
		usleep(2000);
	check(filter_marked(SECCOMP_RET_ERRNO | EXDEV, SECCOMP_FILTER_FLAG_TSYNC) == 0);
	installed = 1;
	join(thread);
	puts("refused at once");
}
