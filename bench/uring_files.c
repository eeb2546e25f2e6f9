/* The rivals of anycall's vectors, du and magic search. io_uring cannot read a folder. */
#include <dirent.h>
#include <fcntl.h>
#include <liburing.h>
#include <stdbool.h>
#include <sys/stat.h>

#include "workload.h"

#define BATCH 200

static struct io_uring ring;
static const char *magic;
static uint64_t total;

static struct io_uring_sqe *request(unsigned int index)
{
	struct io_uring_sqe *entry = io_uring_get_sqe(&ring);

	entry->user_data = index;
	return entry;
}

static void complete(int *results, unsigned int count)
{
	if ((errno = -io_uring_submit_and_wait(&ring, count)) > 0)
		err(1, "io_uring_submit_and_wait");
	while (count--) {
		struct io_uring_cqe *completion;

		if ((errno = -io_uring_wait_cqe(&ring, &completion)) || (errno = -completion->res) > 0)
			err(1, "a request failed");
		results[completion->user_data] = completion->res;
		io_uring_cqe_seen(&ring, completion);
	}
}

static void close_all(int *fds, unsigned int count)
{
	for (unsigned int i = 0; i < count; i++)
		io_uring_prep_close(request(i), fds[i]);
	complete(fds, count);
}

static void open_and_close(uint64_t count)
{
	int fds[BATCH];

	for (unsigned int files; count; count -= files) {
		files = count < BATCH ? count : BATCH;
		for (unsigned int i = 0; i < files; i++)
			io_uring_prep_openat(request(i), AT_FDCWD, ".", O_TMPFILE | O_RDWR, 0600);
		complete(fds, files);
		close_all(fds, files);
	}
}

static void add_sizes(int folder, const char **names, unsigned int count)
{
	static struct statx statuses[BATCH];
	int results[BATCH];

	for (unsigned int i = 0; i < count; i++)
		io_uring_prep_statx(request(i), folder, names[i], AT_SYMLINK_NOFOLLOW, STATX_BLOCKS,
				    &statuses[i]);
	complete(results, count);
	for (unsigned int i = 0; i < count; i++)
		total += statuses[i].stx_blocks;
}

static void search(int folder, const char **names, unsigned int count)
{
	static char contents[BATCH][256];
	int fds[BATCH], sizes[BATCH], size = strnlen(magic, sizeof(*contents));

	for (unsigned int i = 0; i < count; i++)
		io_uring_prep_openat(request(i), folder, names[i], O_RDONLY | O_NOFOLLOW, 0);
	complete(fds, count);
	for (unsigned int i = 0; i < count; i++)
		io_uring_prep_read(request(i), fds[i], contents[i], size, 0);
	complete(sizes, count);
	close_all(fds, count);
	for (unsigned int i = 0; i < count; i++)
		if (sizes[i] == size && !memcmp(contents[i], magic, size))
			puts(names[i]);
}

static void walk(int parent, const char *name)
{
	int folder = openat(parent, name, O_RDONLY | O_DIRECTORY);
	/* No entry is smaller than 24 bytes. */
	_Alignas(8) char entries[BATCH * 24];
	ssize_t size;

	while ((size = getdents64(folder, entries, sizeof(entries))) > 0) {
		const char *names[BATCH];
		unsigned int count = 0;
		struct dirent64 *entry;

		for (ssize_t at = 0; at < size; at += entry->d_reclen) {
			entry = (struct dirent64 *)(entries + at);
			if (!strcmp(entry->d_name, ".") || !strcmp(entry->d_name, ".."))
				continue;
			if (entry->d_type == DT_DIR)
				walk(folder, entry->d_name);
			if (!magic || entry->d_type == DT_REG)
				names[count++] = entry->d_name;
		}
		(magic ? search : add_sizes)(folder, names, count);
	}
	if (size)
		err(1, "%s", name);
	close(folder);
}

int main(int argc, char **argv)
{
	if ((errno = -io_uring_queue_init(BATCH, &ring, 0)))
		err(1, "io_uring_queue_init");
	if (argc == 4 && !strcmp(argv[1], "files")) {
		measure(open_and_close, argv + 2);
	} else if (argc == 4 && !strcmp(argv[1], "magic")) {
		magic = argv[2];
		walk(AT_FDCWD, argv[3]);
	} else if (argc == 3 && !strcmp(argv[1], "du")) {
		walk(AT_FDCWD, argv[2]);
		printf("%" PRIu64 "\n", total / 2);
	} else {
		errx(2, "usage: uring_files files WARM-UP COUNT | magic TEXT FOLDER | du FOLDER");
	}
}
