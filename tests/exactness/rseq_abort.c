/* A critical section that is preempted aborts, so threads on one CPU lose no update. */
#include "restartable.h"

#define ABORTS 10

static long counter;
static _Atomic long aborts, commits;

static ONE_COPY bool add_slowly(volatile struct rseq *area, long delay)
{
	tick();
	CRITICAL_SECTION("mov %[counter], %%rax; mov %[delay], %%rcx;"
			 "6: dec %%rcx; jnz 6b; inc %%rax; mov %%rax, %[counter]",
			 area, [counter] "m"(counter), [delay] "r"(delay));
	return true;
aborted:
	return false;
}

static void *run(void *argument UNUSED)
{
	volatile struct rseq *area = own_rseq();

	/* Some sections fit a trace's budget, and some outlast it. */
	for (long i = 0; i < ROUNDS || aborts < ABORTS; i++) {
		if (add_slowly(area, i % 8 ? 200 : 100000))
			commits++;
		else
			aborts++;
	}
	return NULL;
}

int main(void)
{
	pthread_t other;

	pin(0);
	other = start_thread(run, NULL);
	run(NULL);
	join(other);
	check(counter == commits);
	puts("no update was lost");
}
