/* Reads a registered file in blocks through io_uring, a full queue at a time. */
#include <fcntl.h>
#include <liburing.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/sendfile.h>

#include "workload.h"

static struct io_uring ring;
static uint64_t size, depth, file_size, offset;
static char *blocks;

static void read_batch(unsigned int count)
{
	for (unsigned int i = 0; i < count; i++) {
		struct io_uring_sqe *request = io_uring_get_sqe(&ring);

		if (offset + size > file_size)
			offset = 0;
		io_uring_prep_read(request, 0, blocks + i * size, size, offset);
		request->flags |= IOSQE_FIXED_FILE;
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

/*
 * io_uring hands each read of tmpfs to a worker thread, and reads ramfs at once. The mount is
 * this process's own, and ends with it.
 */
static int copy_to_ramfs(int file)
{
	off_t start = 0;
	int copy;

	if (unshare(CLONE_NEWNS) || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) ||
	    mount("ramfs", "/dev/shm", "ramfs", 0, NULL))
		err(1, "mounting ramfs");
	copy = open("/dev/shm/data", O_RDWR | O_CREAT | O_NONBLOCK, 0600);
	if (copy < 0 || sendfile(copy, file, &start, file_size) != (ssize_t)file_size)
		err(1, "copying to ramfs");
	return copy;
}

int main(int argc, char **argv)
{
	struct io_uring_params parameters = { .sq_thread_idle = 1 };
	int file;

	if (argc != 7)
		errx(2, "usage: uring FILE BYTES DEPTH enter|sqpoll|ramfs WARM-UP COUNT");
	file = open(argv[1], O_RDONLY);
	if (file < 0)
		err(1, "%s", argv[1]);
	file_size = lseek(file, 0, SEEK_END);
	if (!strcmp(argv[4], "ramfs"))
		file = copy_to_ramfs(file);
	size = number(argv[2]);
	depth = number(argv[3]);
	blocks = calloc(depth, size);
	if (!blocks)
		err(1, "calloc");
	if (!strcmp(argv[4], "sqpoll"))
		parameters.flags = IORING_SETUP_SQPOLL;
	if ((errno = -io_uring_queue_init_params(depth, &ring, &parameters)))
		err(1, "io_uring_queue_init");
	if ((errno = -io_uring_register_files(&ring, &file, 1)))
		err(1, "io_uring_register_files");
	measure(operate, argv + 5);
}
