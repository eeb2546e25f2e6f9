/*
 * A completion that another thread posts, and follows with membarrier, is in the ring before this
 * thread computes on. Left as pending task work, it would also fail the next wait with EINTR.
 */
#include <linux/io_uring.h>
#include <linux/membarrier.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "harness.h"

#define POSTS 30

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

static void *map_ring(int ring, off_t part)
{
	void *start = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, ring, part);

	check(start != MAP_FAILED);
	return start;
}

int main(void)
{
	struct io_uring_params parameters = { 0 };
	int ring = syscall(SYS_io_uring_setup, 1, &parameters), idle = epoll_create1(0);
	char *queues = map_ring(ring, IORING_OFF_SQ_RING);
	struct io_uring_sqe *request = map_ring(ring, IORING_OFF_SQES);
	volatile unsigned int *submitted = (void *)(queues + parameters.sq_off.tail);
	volatile unsigned int *consumed = (void *)(queues + parameters.cq_off.head);
	volatile unsigned int *completed = (void *)(queues + parameters.cq_off.tail);
	int missing = 0, interrupted = 0;
	struct epoll_event none;
	eventfd_t value;
	pthread_t poster;

	check((event = eventfd(0, 0)) >= 0);
	check(call(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0) == 0);
	poster = start_thread(post, NULL);
	pin(0);
	for (long i = 1; i <= POSTS; i++) {
		*request = (struct io_uring_sqe){ .opcode = IORING_OP_POLL_ADD,
						  .fd = event,
						  .poll32_events = POLLIN };
		*submitted = i;
		check(syscall(SYS_io_uring_enter, ring, 1, 0, 0, NULL, 0) == 1);
		/* Most paths are short, so that the site pays. */
		for (volatile int j = 0; j < 200; j++)
			tick();
		/* Slow instructions, so that the wait fits the budget of a run. */
		for (turn = i; fenced < i;)
			asm volatile("rdtsc; rdtsc; rdtsc; rdtsc" : : : "rax", "rdx");
		missing += *completed != i;
		interrupted += epoll_wait(idle, &none, 1, 1) < 0 && errno == EINTR;
		check(*completed == i && eventfd_read(event, &value) == 0);
		*consumed = i;
	}
	join(poster);
	printf("%d completions were missing, and %d waits interrupted\n", missing, interrupted);
	return missing || interrupted;
}
