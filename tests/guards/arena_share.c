/* One user's traces stop at that user's share of the arena, and the space comes back. */
#include "session.h"

int main(void)
{
	/* Nearly as large as a trace may be. */
	struct code large = CODE(".rept 24000; movabs $1 << 40, %%rsi; .endr;" LEAVE);
	struct session sessions[64];
	struct up_install request;
	struct up_info info = { 0 };
	size_t count = 0;
	int fd = open_device(), error;

	do {
		struct up_point point;

		check(count < COUNT(sessions));
		start_session(&sessions[count], "-1");
		check(kill(sessions[count].subject, SIGSTOP) == 0);
		point = point_at_site(&sessions[count]);
		request = install_request(&sessions[count], large, &point);
		error = refusal(sessions[count++].fd, UP_IOC_INSTALL, &request);
	} while (!error);
	check(error == ENOSPC && strstr(request.reason, "share"));
	check(!refusal(fd, UP_IOC_INFO, &info));
	check(info.arena_used <= info.arena_size / 2);
	check(info.arena_used + UP_MAX_CODE > info.arena_size / 2);

	while (count--) {
		check(kill(sessions[count].subject, SIGKILL) == 0);
		check(end_session(&sessions[count]) == SIGKILL);
	}
	await_empty_arena(fd);
	puts("nothing leaked");
}
