/* A program turns syscall user dispatch on and off for itself, over a translated loop. */
#include "harness.h"

static volatile char selector;
static long intercepted;

static void on_dispatch(int number UNUSED, siginfo_t *info, void *context)
{
	selector = SYSCALL_DISPATCH_FILTER_ALLOW;
	check(info->si_syscall == SYS_getppid);
	registers(context)[REG_RAX] = -77;
	intercepted++;
}

/* Returns how many calls had the handler's result. */
static ONE_COPY long run(void)
{
	long handled = 0;

	for (int i = 1; i <= ROUNDS; i++) {
		selector = i % 20 ? SYSCALL_DISPATCH_FILTER_ALLOW : SYSCALL_DISPATCH_FILTER_BLOCK;
		handled += call(SYS_getppid, 0, 0, 0) == -77;
	}
	selector = SYSCALL_DISPATCH_FILTER_ALLOW;
	return handled;
}

int main(void)
{
	handle(SIGSYS, on_dispatch, 0);
	check(run() == 0);
	check(prctl(PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON, 0, 0, &selector) == 0);
	check(run() == ROUNDS / 20);
	check(prctl(PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_OFF, 0, 0, 0) == 0);
	check(run() == 0);
	printf("%ld intercepted\n", intercepted);
}
