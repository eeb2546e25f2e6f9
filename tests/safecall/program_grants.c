/*
 * The registry's other user: a revocation reaches the open handles on an anycall program that the
 * revoked user has bound, whoever holds them, and no others.
 */
#include <sys/ioctl.h>

#include "administrator.h"
#include "underpass.h"

/* How often the program has run, or minus the error. */
static int run(int fd)
{
	/* As large as a struct anycall_words. */
	static uint64_t arguments[256];
	struct up_anycall_run request = { .arguments = (long)arguments, .size = sizeof(arguments) };

	return ioctl(fd, UP_IOC_ANYCALL_RUN, &request) ? -errno : request.result;
}

int main(void)
{
	struct up_anycall_program wanted = { .name = { "counter" } };
	int fd = open("/dev/underpass-anycall", O_RDONLY);
	int roots = open("/dev/underpass-anycall", O_RDONLY);

	check(administer("anycall load counter.bpf.o", NULL));
	check(administer("anycall grant counter --user 1000", "share its writable globals"));
	check(administer("anycall load counter.bpf.o --shared-state --user 1001", NULL));
	check(ioctl(roots, UP_IOC_ANYCALL_BIND, &wanted) == 0 && seteuid(1000) == 0);
	check(ioctl(fd, UP_IOC_ANYCALL_BIND, &wanted) && errno == EACCES);
	check(administer("anycall grant counter --user 1000", NULL));
	check(ioctl(fd, UP_IOC_ANYCALL_BIND, &wanted) == 0 && run(fd) == 1);
	check(administer("anycall revoke counter --user 1001", NULL) && run(fd) == 2);
	check(administer("anycall revoke counter --user 1000", NULL));
	check(run(fd) == -EACCES && run(fd) == -EACCES);
	check(seteuid(0) == 0 && run(fd) == -EACCES);
	check(seteuid(1000) == 0 && run(fd) == -EACCES && run(roots) == 3);
	check(administer("anycall grant counter --user 1000", NULL) && run(fd) == 4);
	check(administer("anycall unload counter", NULL) && run(fd) == -ESTALE);
	puts("revoked");
}
