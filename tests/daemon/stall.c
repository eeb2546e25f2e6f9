/*
 * Makes something stop answering, until this program is killed.
 *
 * usage: stall open|mount PATH
 *
 * "open" blocks every open of the file, or of a file in the folder. A fatal signal ends that wait.
 * "mount" covers the folder with a FUSE file system that takes requests and never answers them.
 * No signal ends that wait.
 *
 * It prints "ready", and then "blocked" for each request.
 */
#include <linux/fuse.h>
#include <sys/fanotify.h>
#include <sys/mount.h>

#include "harness.h"

static char request[FUSE_MIN_READ_BUFFER * 4];

static int stall_opens(const char *path)
{
	int fd = fanotify_init(FAN_CLASS_CONTENT, O_RDONLY);

	check(fd >= 0);
	check(!fanotify_mark(fd, FAN_MARK_ADD, FAN_OPEN_PERM | FAN_EVENT_ON_CHILD, AT_FDCWD, path));
	return fd;
}

static int stall_mount(const char *path)
{
	struct {
		struct fuse_out_header header;
		struct fuse_init_out init;
	} reply = {
		.header.len = sizeof(reply),
		.init = { .major = FUSE_KERNEL_VERSION, .minor = 31, .max_write = PAGE },
	};
	int fd = open("/dev/fuse", O_RDWR);
	struct fuse_in_header init;
	char options[64];

	check(fd >= 0);
	sprintf(options, "fd=%d,rootmode=40000,user_id=0,group_id=0", fd);
	check(!mount("stall", path, "fuse", 0, options));
	check(read(fd, request, sizeof(request)) > 0);
	memcpy(&init, request, sizeof(init));
	reply.header.unique = init.unique;
	check(write(fd, &reply, sizeof(reply)) == sizeof(reply));
	return fd;
}

int main(int argc, char **argv)
{
	int fd;

	check(argc == 3);
	fd = strcmp(argv[1], "open") ? stall_mount(argv[2]) : stall_opens(argv[2]);
	setlinebuf(stdout);
	puts("ready");
	for (;;)
		if (read(fd, request, sizeof(request)) > 0)
			puts("blocked");
}
