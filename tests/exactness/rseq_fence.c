/* Once the rseq form of membarrier has returned, no critical section from before it commits. */
#include <linux/membarrier.h>

#include "restartable.h"

#define FENCES 100

static volatile long is_open = 1, commits, rounds, is_done;

static ONE_COPY void commit_slowly(volatile struct rseq *area)
{
	tick();
	CRITICAL_SECTION("cmpq $0, %[open]; je 2f; mov $4000, %%ecx;"
			 "6: dec %%ecx; jnz 6b; incq %[commits]",
			 area, [open] "m"(is_open), [commits] "m"(commits));
aborted:
	rounds++;
}

static void *commit(void *argument UNUSED)
{
	volatile struct rseq *area = own_rseq();

	pin(1);
	while (!is_done)
		commit_slowly(area);
	return NULL;
}

static void await_rounds(long more)
{
	for (long end = rounds + more; rounds < end;)
		usleep(100);
}

int main(void)
{
	pthread_t thread;

	check(call(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED_RSEQ, 0, 0) == 0);
	thread = start_thread(commit, NULL);
	pin(0);
	await_rounds(2 * ROUNDS);
	for (int i = 0; i < FENCES; i++) {
		long before;

		is_open = 0;
		check(call(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED_RSEQ, 0, 0) == 0);
		before = commits;
		await_rounds(2);
		check(commits == before);
		is_open = 1;
		await_rounds(10);
	}
	is_done = 1;
	join(thread);
	check(commits >= FENCES);
	puts("nothing committed late");
}
