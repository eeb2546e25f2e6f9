/* Reads a file in blocks through io_uring, a full queue at a time. */
#include <fcntl.h>
#include <liburing.h>

#include "workload.h"

static struct io_uring ring;
static uint64_t size, depth, file_size, offset;
static char *blocks;
static int file;

static void read_batch(unsigned int count)
{
	for (unsigned int i = 0; i < count; i++) {
		if (offset + size > file_size)
			offset = 0;
		io_uring_prep_read(io_uring_get_sqe(&ring), file, blocks + i * size, size, offset);
		offset += size;
	}
	if ((errno = -io_uring_submit_and_wait(&ring, count)) > 0)
		err(1, "io_uring_submit_and_wait");
	for (unsigned int i = 0; i < count; i++) {
		struct io_uring_cqe *completion;

		if ((errno = -io_uring_wait_cqe(&ring, &completion)))
			err(1, "io_uring_wait_cqe");
		if (completion->res != (int)size)
			errx(1, "a read gave %d", completion->res);
		io_uring_cqe_seen(&ring, completion);
	}
}

static void operate(uint64_t count)
{
	while (count) {
		uint64_t batch = count < depth ? count : depth;

		read_batch(batch);
		count -= batch;
	}
}

int main(int argc, char **argv)
{
	struct io_uring_params parameters = { .sq_thread_idle = 1 };

	if (argc != 7)
		errx(2, "usage: uring FILE BYTES DEPTH enter|sqpoll WARM-UP COUNT");
	file = open(argv[1], O_RDONLY);
	if (file < 0)
		err(1, "%s", argv[1]);
	file_size = lseek(file, 0, SEEK_END);
	size = number(argv[2]);
	depth = number(argv[3]);
	blocks = calloc(depth, size);
	if (!blocks)
		err(1, "calloc");
	if (!strcmp(argv[4], "sqpoll"))
		parameters.flags = IORING_SETUP_SQPOLL;
	if ((errno = -io_uring_queue_init_params(depth, &ring, &parameters)))
		err(1, "io_uring_queue_init");
	measure(operate, argv + 5);
}
