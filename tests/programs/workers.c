/* Forks as many workers as its argument says, one after another. Prints the arena's use once all are hot. */
#include "../guards/session.h"

static void work(void)
{
	for (int round = 0; round < 5000; round++)
		getppid();
}

int main(int argc, char **argv)
{
	int hot[2], done[2], count = argc == 2 ? atoi(argv[1]) : 0;
	char byte = 0;

	check(!pipe(hot) && !pipe(done));
	for (int i = 0; i < count; i++) {
		if (!start_child()) {
			work();
			check(!close(done[1]) && write(hot[1], &byte, 1) == 1);
			_exit(read(done[0], &byte, 1));
		}
		check(read(hot[0], &byte, 1) == 1);
	}
	printf("%lu\n", arena_used(open_device()));
	check(!close(done[1]));
	while (wait(NULL) > 0)
		;
}
