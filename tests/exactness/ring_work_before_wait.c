/*
 * A completion that another thread posts, and follows with membarrier, is in the ring before this
 * thread computes on. Left as pending task work, it would also fail the next wait with EINTR.
 */
#include <linux/membarrier.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "ring.h"

#define POSTS 40

static volatile long fenced, turn;
static int event;

static void *post(void *argument UNUSED)
{
	pin(1);
	for (long i = 1; i <= POSTS; i++) {
		while (turn < i)
			;
		check(eventfd_write(event, 1) == 0);
		check(call(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0) == 0);
		fenced = i;
	}
	return NULL;
}

int main(void)
{
	struct ring ring = start_ring();
	int idle = epoll_create1(0);
	int missing = 0, interrupted = 0;
	struct epoll_event none;
	eventfd_t value;
	pthread_t poster;

	check((event = eventfd(0, 0)) >= 0);
	check(call(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0) == 0);
	poster = start_thread(post, NULL);
	pin(0);
	for (long i = 1; i <= POSTS; i++) {
		submit(&ring, (struct io_uring_sqe){ .opcode = IORING_OP_POLL_ADD,
						     .fd = event,
						     .poll32_events = POLLIN });
		/* Most paths are short, so that the site pays. */
		for (volatile int j = 0; j < 200; j++)
			tick();
		/* Slow instructions, so that the wait fits the budget of a run. */
		for (turn = i; fenced < i;)
			asm volatile("rdtsc; rdtsc; rdtsc; rdtsc" : : : "rax", "rdx");
		missing += *ring.completed != i;
		interrupted += epoll_wait(idle, &none, 1, 1) < 0 && errno == EINTR;
		check(*ring.completed == i && eventfd_read(event, &value) == 0);
		*ring.consumed = i;
	}
	join(poster);
	printf("%d completions were missing, and %d waits interrupted\n", missing, interrupted);
	return missing || interrupted;
}
