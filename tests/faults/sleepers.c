/*
 * Threads fall asleep in chained calls. Once the file "alone" says that the supervisor has gone, it
 * has the module release them, and checks that none of them could tell.
 */
#include <linux/futex.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/prctl.h>

#include "filter.h"

#define SLEEPERS "/sys/module/underpass/parameters/sleepers"
#define HOUR 3600
#define HELD (-1)
#define PIPE_BYTES (16 * PAGE)

struct sleeper {
	const char *name;
	/* The call that it waits in once released, or HELD. */
	long afterwards;
	long number, arguments[6];
	enum { UNFILTERED, FILTERED, NOTIFIED } filter;
	volatile pid_t id;
	volatile long result;
	volatile bool back;
	pthread_t thread;
};

static void on_signal(int number UNUSED, siginfo_t *info UNUSED, void *context UNUSED)
{
}

static void filter_call(long number, uint32_t verdict, int flags)
{
	struct sock_filter filter[] = { LOAD(nr), UNLESS_EQUAL_SKIP(number, 1), RETURN(verdict),
					RETURN(SECCOMP_RET_ALLOW) };

	install_filter(filter, COUNT(filter), flags);
}

static void *sleep_in_chain(void *argument)
{
	struct sleeper *self = argument;
	const long *given = self->arguments;
	long result = 0;

	if (self->filter == FILTERED)
		filter_call(SYS_restart_syscall, SECCOMP_RET_KILL_PROCESS, 0);
	if (self->filter == NOTIFIED)
		filter_call(self->number, SECCOMP_RET_USER_NOTIF, SECCOMP_FILTER_FLAG_NEW_LISTENER);
	self->id = gettid();
	for (long left = opaque(ROUNDS); left--;) {
		long number = SYS_getppid + opaque((long)!left) * (self->number - SYS_getppid);

		result = syscall(number, given[0], given[1], given[2], given[3], given[4], given[5]);
	}
	self->result = result < 0 ? -errno : result;
	self->back = true;
	return NULL;
}

static const char *contents(const char *path)
{
	static char text[PAGE];
	int fd = open(path, O_RDONLY);
	ssize_t size = read(fd, text, sizeof(text) - 1);

	check(size >= 0 && close(fd) == 0);
	text[size] = 0;
	return text;
}

static bool waits_in(const struct sleeper *sleeper, long number)
{
	pid_t id = sleeper->id;
	char path[64];
	long seen;

	check(!sleeper->back);
	sprintf(path, "/proc/self/task/%d/syscall", id);
	return id && sscanf(contents(path), "%ld", &seen) == 1 && seen == number;
}

static bool holds_module(const struct sleeper *sleeper)
{
	char line[32];

	sprintf(line, "%d %d\n", getpid(), sleeper->id);
	return strstr(contents(SLEEPERS), line);
}

static int tell_module(const char *word)
{
	int fd = open(SLEEPERS, O_WRONLY), error = write(fd, word, strlen(word)) < 0 ? errno : 0;

	check(close(fd) == 0);
	return error;
}

static void release_all(struct sleeper *sleepers, size_t count)
{
	for (size_t i = 0; i < count; i++)
		check(holds_module(&sleepers[i]));
	check(tell_module("wake") == EINVAL);
	for (size_t i = 0; i < count; i++) {
		struct sleeper *sleeper = &sleepers[i];

		fprintf(stderr, "releasing %s\n", sleeper->name);
		for (int patience = 1000; sleeper->afterwards != HELD; usleep(10000)) {
			check(patience-- && !tell_module("release\n"));
			if (!holds_module(sleeper) && waits_in(sleeper, sleeper->afterwards))
				break;
		}
	}
	for (size_t i = 0; i < count; i++)
		check(holds_module(&sleepers[i]) == (sleepers[i].afterwards == HELD));
}

static pid_t start_idle_child(void)
{
	pid_t child = start_child();

	/* If a check fails, it must not keep the scenario waiting. */
	check(child || prctl(PR_SET_PDEATHSIG, SIGKILL) == 0);
	while (!child)
		pause();
	return child;
}

#define AT(...) ((long)&(__VA_ARGS__))
#define AN_HOUR AT((struct timespec){ .tv_sec = HOUR })
#define SLEEPER(name_, after, call, ...) \
	{ .name = name_, .afterwards = after, .number = SYS_##call, .arguments = __VA_ARGS__ }
#define REPEATS(name, call, ...) SLEEPER(name, SYS_##call, call, __VA_ARGS__)
#define RESUMES(name, call, ...) SLEEPER(name, SYS_restart_syscall, call, __VA_ARGS__)
#define HOLDS(name, call, ...) SLEEPER(name, HELD, call, __VA_ARGS__)

int main(void)
{
	static char bytes[2 * PIPE_BYTES];
	long epoll = epoll_create1(0), event = AT((struct epoll_event){ 0 }), word = AT((int){ 0 });
	long deadline = AT((struct timespec){ .tv_sec = now_ns() / 1000000000 + HOUR });
	long no_signals = AT((uint64_t){ 0 }), child = start_idle_child();
	struct timespec left = { 0 };
	int ends[2];

	check(pipe(ends) == 0 && fcntl(ends[1], F_GETPIPE_SZ) == PIPE_BYTES);
	struct sleeper sleepers[] = {
		REPEATS("futex", futex, { word, FUTEX_WAIT_PRIVATE }),
		RESUMES("futex for a time", futex, { word, FUTEX_WAIT, 0, AN_HOUR }),
		REPEATS("futex until", futex, { word, FUTEX_WAIT_BITSET, 0, deadline, 0, -1 }),
		REPEATS("filtered futex until", futex, { word, FUTEX_WAIT_BITSET, 0, deadline, 0, -1 },
			.filter = FILTERED),
		HOLDS("filtered futex for a time", futex, { word, FUTEX_WAIT, 0, AN_HOUR },
		      .filter = FILTERED),
		REPEATS("poll", poll, { 0, 0, -1 }),
		RESUMES("poll for a time", poll, { 0, 0, 1000 * HOUR }),
		REPEATS("ppoll", ppoll, { 0, 0, AN_HOUR, no_signals, 8 }),
		REPEATS("select", select, { 0, 0, 0, 0, AN_HOUR }),
		REPEATS("pselect6", pselect6, { 0 }),
		REPEATS("epoll_wait", epoll_wait, { epoll, event, 1, -1 }),
		REPEATS("epoll_pwait", epoll_pwait, { epoll, event, 1, -1, no_signals, 8 }),
		REPEATS("epoll_pwait2", epoll_pwait2, { epoll, event, 1 }),
		HOLDS("epoll_wait for a time", epoll_wait, { epoll, event, 1, 1000 * HOUR }),
		HOLDS("epoll_pwait2 for a time", epoll_pwait2, { epoll, event, 1, AN_HOUR }),
		REPEATS("pause", pause, { 0 }),
		HOLDS("pause, at a listener", pause, { 0 }, .filter = NOTIFIED),
		REPEATS("sigsuspend", rt_sigsuspend, { no_signals, 8 }),
		REPEATS("sigwait", rt_sigtimedwait, { no_signals, 0, 0, 8 }),
		HOLDS("sigwait for a time", rt_sigtimedwait, { no_signals, 0, AN_HOUR, 8 }),
		REPEATS("wait4", wait4, { child }),
		REPEATS("waitid", waitid, { P_PID, child, 0, WEXITED }),
		RESUMES("nanosleep", nanosleep, { AN_HOUR }),
		HOLDS("nanosleep with a remainder", nanosleep, { AN_HOUR, AT(left) }),
		RESUMES("sleep for a time", clock_nanosleep, { CLOCK_MONOTONIC, 0, AN_HOUR }),
		REPEATS("sleep until", clock_nanosleep, { CLOCK_MONOTONIC, TIMER_ABSTIME, deadline }),
		HOLDS("half a write", write, { ends[1], (long)bytes, sizeof(bytes) }),
	};

	handle(SIGUSR1, on_signal, 0);
	for (size_t i = 0; i < COUNT(sleepers); i++) {
		sleepers[i].thread = start_thread(sleep_in_chain, &sleepers[i]);
		while (!waits_in(&sleepers[i], sleepers[i].number))
			usleep(10000);
	}
	check(puts("asleep") >= 0 && fflush(stdout) == 0);
	while (access("alone", F_OK))
		usleep(10000);

	release_all(sleepers, COUNT(sleepers));
	check(!left.tv_sec);
	for (size_t i = 0; i < COUNT(sleepers); i++) {
		struct sleeper *sleeper = &sleepers[i];

		check(!sleeper->back && pthread_kill(sleeper->thread, SIGUSR1) == 0);
		join(sleeper->thread);
		check(sleeper->result == (sleeper->number == SYS_write ? PIPE_BYTES : -EINTR));
	}
	check(kill(child, SIGKILL) == 0);
	puts("none could tell");
}
