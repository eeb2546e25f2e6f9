/* An io_uring for one request at a time. */
#pragma once

#include <linux/io_uring.h>

#include "harness.h"

struct ring {
	int fd;
	struct io_uring_sqe *request;
	volatile unsigned int *submitted, *completed, *consumed;
};

static inline void *map_ring(int fd, off_t part)
{
	void *start = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, fd, part);

	check(start != MAP_FAILED);
	return start;
}

static inline struct ring start_ring(void)
{
	struct io_uring_params parameters = { 0 };
	int fd = syscall(SYS_io_uring_setup, 1, &parameters);
	char *queues = map_ring(fd, IORING_OFF_SQ_RING);

	return (struct ring){ .fd = fd,
			      .request = map_ring(fd, IORING_OFF_SQES),
			      .submitted = (void *)(queues + parameters.sq_off.tail),
			      .completed = (void *)(queues + parameters.cq_off.tail),
			      .consumed = (void *)(queues + parameters.cq_off.head) };
}

static inline void submit(struct ring *ring, struct io_uring_sqe request)
{
	*ring->request = request;
	asm volatile("" ::: "memory");
	++*ring->submitted;
	check(syscall(SYS_io_uring_enter, ring->fd, 1, 0, 0, NULL, 0) == 1);
}
