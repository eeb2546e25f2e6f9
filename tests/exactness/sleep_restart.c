/* A bypassed sleep resumes through restart_syscall after a stop, and fails after a handler. */
#include "harness.h"

#define SLEEP_NS 900000000

static volatile long *sleeping;

static void on_signal(int number UNUSED, siginfo_t *info UNUSED, void *context UNUSED)
{
}

static ONE_COPY long sleep_last(struct timespec time, struct timespec *left)
{
	long result = 0;

	for (long i = opaque(ROUNDS / 2); i--;) {
		long last = opaque((long)!i);
		struct timespec this = { last * time.tv_sec, last * time.tv_nsec };

		*sleeping = last;
		result = call(SYS_nanosleep, (long)&this, (long)left, 0);
	}
	return result;
}

static void sleeper(void)
{
	struct timespec left;
	long start = now_ns();

	handle(SIGUSR1, on_signal, SA_RESTART);
	check(sleep_last((struct timespec){ .tv_nsec = SLEEP_NS }, &left) == 0);
	check(now_ns() - start >= SLEEP_NS);
	*sleeping = 0;
	raise(SIGSTOP);
	check(sleep_last((struct timespec){ .tv_sec = 1000 }, &left) == -EINTR);
	check(left.tv_sec > 500 && left.tv_sec < 1000);
	_exit(0);
}

static void signal_in_sleep(pid_t child, int number)
{
	while (!*sleeping)
		usleep(10000);
	usleep(200000);
	check(kill(child, number) == 0);
}

static void continue_when_stopped(pid_t child)
{
	int status;

	check(waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
	check(kill(child, SIGCONT) == 0);
}

int main(void)
{
	pid_t child;

	sleeping = map_pages(1, PROT_READ | PROT_WRITE, MAP_SHARED);
	child = start_child();
	if (!child)
		sleeper();
	signal_in_sleep(child, SIGSTOP);
	continue_when_stopped(child);
	continue_when_stopped(child);
	signal_in_sleep(child, SIGUSR1);
	check(wait_for(child) == 0);
	puts("resumed, then interrupted");
}
