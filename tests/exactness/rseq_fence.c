/* A process that can restart its critical sections from another CPU runs natively from then on. */
#include <linux/membarrier.h>

#include "restartable.h"

static volatile long entered;

static void *wait_in_section(void *argument UNUSED)
{
	volatile struct rseq *area = own_rseq();

	pin(1);
	for (long i = 0; i < ROUNDS; i++)
		tick();
	CRITICAL_SECTION("6: movq $1, %[entered]; jmp 6b", area, [entered] "m"(entered));
aborted:
	return NULL;
}

int main(void)
{
	pthread_t thread;

	for (long i = 0; i < ROUNDS; i++)
		tick();
	check(call(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED_RSEQ, 0, 0) == 0);
	thread = start_thread(wait_in_section, NULL);
	while (pthread_tryjoin_np(thread, NULL)) {
		usleep(2000);
		if (entered)
			check(call(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED_RSEQ, 0, 0) == 0);
	}
	puts("aborted");
}
