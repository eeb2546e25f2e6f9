/* A filter kills a thread or a process in mid-chain, and so does strict mode. */
#include "filter.h"

static void *doomed_thread(void *argument UNUSED)
{
	filter_marked(SECCOMP_RET_KILL_THREAD, 0);
	run_until_marked();
	check(!"alive");
}

static void doomed_process(void)
{
	filter_marked(SECCOMP_RET_KILL_PROCESS, 0);
	run_until_marked();
}

static void doomed_by_strict_mode(void)
{
	check(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) == 0);
	for (long left = ROUNDS; left--;)
		call(opaque((long)!left) * (SYS_getppid - SYS_write) + SYS_write, -1, 0, 0);
	call(SYS_exit, 0, 0, 0);
}

static int signal_that_ends(void (*function)(void))
{
	pid_t child = start_child();

	if (!child) {
		function();
		_exit(0);
	}
	return WTERMSIG(wait_for(child));
}

int main(void)
{
	join(start_thread(doomed_thread, NULL));
	check(signal_that_ends(doomed_process) == SIGSYS);
	check(signal_that_ends(doomed_by_strict_mode) == SIGKILL);
	puts("all three were killed");
}
