/* Calls that wait under a temporary signal mask run the handler under it, and restore the old. */
#include <poll.h>
#include <sys/epoll.h>

#include "harness.h"

static const struct timespec patience = { .tv_sec = 100 };
static sigset_t temporary;
static volatile long signals;
static int epoll;

static void on_signal(int number UNUSED, siginfo_t *info UNUSED, void *context)
{
	sigset_t *saved = &((ucontext_t *)context)->uc_sigmask, now;

	check(sigismember(saved, SIGUSR1) && !sigismember(saved, SIGUSR2));
	check(sigprocmask(SIG_BLOCK, NULL, &now) == 0 && sigismember(&now, SIGUSR2));
	check(registers(context)[REG_RAX] == -EINTR);
	signals++;
}

static int wait_in(int kind)
{
	switch (kind) {
	case 0:
		return sigsuspend(&temporary);
	case 1:
		return ppoll(NULL, 0, &patience, &temporary);
	case 2:
		return pselect(0, NULL, NULL, NULL, &patience, &temporary);
	default:
		return epoll_pwait(epoll, &(struct epoll_event){ 0 }, 1, 100000, &temporary);
	}
}

static void check_usual_mask(void)
{
	sigset_t now;

	check(sigprocmask(SIG_BLOCK, NULL, &now) == 0);
	check(sigismember(&now, SIGUSR1) && !sigismember(&now, SIGUSR2));
}

int main(void)
{
	pid_t self = getpid();
	sigset_t usual;

	sigemptyset(&usual);
	sigaddset(&usual, SIGUSR1);
	sigemptyset(&temporary);
	sigaddset(&temporary, SIGUSR2);
	check(sigprocmask(SIG_SETMASK, &usual, NULL) == 0);
	handle(SIGUSR1, on_signal, SA_RESTART);
	epoll = epoll_create1(0);

	for (int i = 0; i < ROUNDS / 2; i++) {
		check(ppoll(NULL, 0, &(struct timespec){ 0 }, &temporary) == 0);
		check_usual_mask();
		check(kill(self, SIGUSR1) == 0 && signals == i);
		check(wait_in(i % 4) == -1 && errno == EINTR && signals == i + 1);
		check_usual_mask();
	}
	printf("%ld signals\n", signals);
}
