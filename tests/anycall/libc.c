/* Makes each of the libc-like calls, and prints a line for each. Both builds must print the same. */
#include <anycall/program.h>

#define SHOW(expression) show(__LINE__, expression)

static __attribute__((noinline)) void show(unsigned int line, long result)
{
	unsigned long value = result < 0 ? errno : result;
	char text[] = { '0' + line / 10, '0' + line % 10, result < 0 ? '!' : '=',
			'0' + value / 100 % 10, '0' + value / 10 % 10, '0' + value % 10, '\n' };

	write(STDOUT_FILENO, text, sizeof(text));
}

static __attribute__((noinline)) void contents(int fd)
{
	char text[16] = "";

	SHOW(write(fd, "0123456789", 10));
	SHOW(pwrite(fd, "ab", 2, 4));
	SHOW(lseek(fd, 2, SEEK_SET));
	SHOW(read(fd, text, sizeof(text)));
	SHOW(write(STDOUT_FILENO, text, 8));
	SHOW(pread(fd, text, 3, 8));
	SHOW(text[1] + text[2]);
	SHOW(read(fd, anycall_scratch(), 100));
	SHOW(ftruncate(fd, 77) + fsync(fd) + fdatasync(fd) + fchmod(fd, 0604));
	SHOW(fchown(fd, getuid(), getgid()));
	SHOW(recv(fd, text, 1, 0));
	SHOW(send(fd, text, 1, 0));
}

static __attribute__((noinline)) void statuses(int fd)
{
	struct stat status = { 0 };
	char name[] = "link";

	SHOW(fstat(fd, &status) + status.st_size);
	SHOW(symlink("file", name));
	SHOW(lstat(name, &status) + S_ISLNK(status.st_mode));
	SHOW(stat(name, &status) + (status.st_mode & 0777));
	SHOW(stat("missing", &status));
	SHOW(readlink("link", name, 2));
	SHOW(write(STDOUT_FILENO, name, 4));
}

static __attribute__((noinline)) void names(void)
{
	SHOW(mkdir("a folder whose name is longer than one piece", 0700));
	SHOW(link("file", "second"));
	SHOW(rename("second", "third"));
	SHOW(access("third", R_OK));
	SHOW(faccessat(AT_FDCWD, "second", F_OK, 0));
	SHOW(unlink("third") + unlink("link"));
	SHOW(rmdir("file"));
	SHOW(rmdir("a folder whose name is longer than one piece"));
}

ANYCALL_PROGRAM(libc, struct anycall_words, arguments)
{
	int fd = open(arguments->words[0], O_RDWR | O_CREAT | O_EXCL, 0600);
	struct timespec time = { 0 };
	long noise;

	SHOW(open(arguments->words[0], O_RDONLY | O_DIRECTORY));
	errno = 0;
	SHOW(errno);
	contents(fd);
	statuses(fd);
	names();
	SHOW(dup2(fd, 100) + close(100) + close(dup(fd)) + close(fd));
	SHOW(close(fd));
	SHOW(syscall(__NR_unlink, arguments->words[0]));
	SHOW(clock_gettime(CLOCK_REALTIME, &time) + (time.tv_sec > 0));
	SHOW(getrandom(&noise, sizeof(noise), 1 << 20));
	SHOW(kill(getpid(), 0) + sched_yield() + (gettid() != getppid()) + geteuid() + getegid());
	return 7;
}
