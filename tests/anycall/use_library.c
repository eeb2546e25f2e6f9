/* libanycall's loading and vector calls. The arguments: a good object, another, and a rejected one. */
#include <sys/resource.h>

#include "driver.h"

/* More than one run takes. */
#define FILES 1500

static void vectors(struct anycall *vector)
{
	static char names[FILES][8], contents[FILES][8];
	static int fds[FILES], results[FILES];
	static struct stat statuses[FILES];
	static struct iovec buffers[FILES];
	static const char *paths[FILES];

	memset(contents, 0, sizeof(contents));
	for (int i = 0; i < FILES; i++) {
		snprintf(names[i], sizeof(names[i]), "%d", i);
		paths[i] = names[i];
		buffers[i] = (struct iovec){ contents[i], sizeof(contents[i]) };
	}
	paths[7] = "no/such";
	equal(anycall_vopen(vector, AT_FDCWD, paths, O_RDWR | O_CREAT | O_TRUNC, 0640, fds, FILES), 0);
	equal(fds[7], -ENOENT);
	for (int i = 0; i < FILES; i++)
		check(i == 7 || write(fds[i], names[i], strlen(names[i])) > 0);
	equal(anycall_vread(vector, fds, buffers, -1, results, FILES), 0);
	check(results[0] == 0 && results[7] == -EBADF);
	equal(anycall_vread(vector, fds, buffers, 1, results, FILES), 0);
	for (int i = 0; i < FILES; i++)
		check(i == 7 || (results[i] == (int)strlen(names[i]) - 1 &&
				 !strcmp(contents[i], names[i] + 1)));
	equal(anycall_vstat(vector, AT_FDCWD, paths, statuses, 0, results, FILES), 0);
	for (int i = 0; i < FILES; i++)
		check(i == 7 ? results[i] == -ENOENT :
			       !results[i] && statuses[i].st_size == (int)strlen(names[i]) &&
				       statuses[i].st_mode == (S_IFREG | 0640));
	equal(anycall_vclose(vector, fds, results, FILES), 0);
	for (int i = 0; i < FILES; i++)
		check(results[i] == (i == 7 ? -EBADF : 0) && fcntl(fds[i], F_GETFD) < 0);
	equal(anycall_vclose(vector, NULL, NULL, 0), 0);
}

int main(int argc, char **argv)
{
	struct anycall *vector = anycall_vector(), *other;
	int fd;

	check(argc == 4 && vector);
	check(!setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 2 * FILES, 2 * FILES }));
	vectors(vector);
	vectors(NULL);
	/* What could not be reported is not left open. */
	close(fd = dup(0));
	check(anycall_vopen(vector, AT_FDCWD, &(const char *){ "0" }, O_RDONLY, 0, NULL, 1) &&
	      errno == EFAULT);
	equal(dup(0), fd);
	check(anycall_vclose(vector, NULL, &fd, 1) && errno == EFAULT);

	check(program = anycall_load_file("mine", argv[1]));
	check(anycall_load_file("mine", argv[1]));
	equal(inner(SYS_getpid), getpid());
	check(other = anycall_load_file("mine", argv[2]));
	check(anycall_run(program, NULL, 0, NULL) && errno == ESTALE);

	check(!anycall_load_file("bad", argv[3]) && errno == ENOEXEC);
	puts(anycall_error());
	check(!anycall_load("bad", "text", 4) && errno == ENOEXEC);
	check(!anycall_load_file("bad", "missing") && errno == ENOENT);
	check(!anycall_open("a b") && errno == EINVAL);
	equal(anycall_unload("mine"), 0);
	check(anycall_unload("mine") && errno == ENOENT);
}
