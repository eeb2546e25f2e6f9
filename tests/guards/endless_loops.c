/* An endless loop in a trace gives way to a thread on its CPU, and to SIGKILL. */
#include "loops.h"

static void *release_later(void *argument UNUSED)
{
	usleep(50000);
	released = 1;
	return NULL;
}

int main(void)
{
	pin(0);
	for (size_t i = 0; i < COUNT(loops); i++) {
		pthread_t thread;
		pid_t child;
		int ends[2];

		released = 0;
		check(pipe(ends) == 0);
		child = start_child();
		warm(loops[i]);
		if (!child) {
			close(ends[1]);
			loops[i](1);
		}
		check(close(ends[1]) == 0 && read(ends[0], &(char){ 0 }, 1) == 0);
		thread = start_thread(release_later, NULL);
		loops[i](1);
		join(thread);
		check(kill(child, SIGKILL) == 0 && wait_for(child) == SIGKILL);
	}
	puts("every loop gave way");
}
