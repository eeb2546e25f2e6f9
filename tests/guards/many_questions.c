/* A supervisor that does not read has only so many questions kept for it, and nobody waits. */
#include "session.h"

/* Each asks about nearly as many sites as a process may have. */
#define PROGRAMS (UP_MAX_EVENTS / UP_MAX_SITES + 2)

int main(void)
{
	struct up_config config = usual_config;
	int fd = open_device(), questions = 0;
	struct up_event event;

	config.flags = 0;
	config.hot_calls = 2;
	check(!refusal(fd, UP_IOC_CONFIGURE, &config));
	for (int i = 0; i < PROGRAMS; i++) {
		pid_t child = start_child();

		if (!child) {
			check(!refusal(fd, UP_IOC_ENROL, NULL));
			check(execlp("many_sites", "many_sites", NULL) == 0);
		}
		check(wait_for(child) == 0);
	}
	check(fcntl(fd, F_SETFL, O_NONBLOCK) == 0);
	while (read(fd, &event, sizeof(event)) == sizeof(event))
		questions += event.kind == UP_EVENT_HOT;
	/* The news that a process has gone takes up a place too. */
	check(errno == EAGAIN && questions <= UP_MAX_EVENTS && questions >= UP_MAX_EVENTS - PROGRAMS);
	puts("the queue was full");
}
