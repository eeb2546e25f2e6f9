/*
 * A busy program that notices the ways in which a tracer can harm it. It runs
 * until its input ends, and then exits with 0 only if all is as it should be.
 */
#include <err.h>
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <unistd.h>

#define TRAP_FLAG 0x100

static atomic_bool done;
static atomic_long received;

static void on_trap(int number)
{
	errx(1, "signal %d arrived", number);
}

static void on_queued(int number)
{
	received += number == SIGRTMIN;
}

/* With every signal blocked, as servers' workers are, nothing can interrupt its waits. */
static void *wait_often(void *unused)
{
	int epoll = epoll_create1(0);
	struct epoll_event event;
	sigset_t mask;

	while (!done) {
		for (int i = 0; i < 20; i++)
			getppid();
		if (epoll_wait(epoll, &event, 1, 1))
			err(1, "epoll_wait");
		pthread_sigmask(SIG_BLOCK, NULL, &mask);
		if (!sigismember(&mask, SIGTRAP))
			errx(1, "SIGTRAP was unblocked");
		if (__builtin_ia32_readeflags_u64() & TRAP_FLAG)
			errx(1, "the trap flag showed");
	}
	return unused;
}

int main(void)
{
	struct pollfd input = { .events = POLLIN };
	struct sigaction action;
	sigset_t all, before;
	pthread_t waiter;
	long sent = 0;

	/* Fails where there is no Yama, and is not needed there. */
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	signal(SIGTRAP, on_trap);
	signal(SIGRTMIN, on_queued);
	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, &before);
	if ((errno = pthread_create(&waiter, NULL, wait_often, NULL)))
		err(1, "pthread_create");
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	puts("ready");
	fflush(stdout);

	while (!poll(&input, 1, 0)) {
		sent += !raise(SIGRTMIN);
		if (sent != received)
			errx(1, "%ld of %ld signals arrived", (long)received, sent);
	}
	done = 1;
	pthread_join(waiter, NULL);
	sigaction(SIGTRAP, NULL, &action);
	if (action.sa_handler != on_trap)
		errx(1, "the handler of SIGTRAP was reset");
}
