/* A user-mode-only userfaultfd sees a trace's faults, which it would not if they were the kernel's. */
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>

#include "harness.h"

#define PAGES 50

static int fd;

static void *serve(void *pages)
{
	static char source[PAGE] __attribute__((aligned(PAGE)));

	for (int i = 0; i < PAGES; i++) {
		struct uffdio_copy copy = { (long)pages + i * PAGE, (long)source, PAGE, 0, 0 };
		struct uffd_msg message;

		check(read(fd, &message, sizeof(message)) == sizeof(message));
		check(message.arg.pagefault.address == copy.dst);
		memset(source, i, PAGE);
		check(ioctl(fd, UFFDIO_COPY, &copy) == 0);
	}
	return NULL;
}

int main(void)
{
	volatile char *pages = map_pages(PAGES, PROT_READ | PROT_WRITE, MAP_PRIVATE);
	struct uffdio_register range = { { (long)pages, PAGES * PAGE }, UFFDIO_REGISTER_MODE_MISSING, 0 };
	pthread_t server;
	long sum = 0;

	fd = syscall(SYS_userfaultfd, UFFD_USER_MODE_ONLY);
	check(ioctl(fd, UFFDIO_API, &(struct uffdio_api){ .api = UFFD_API }) == 0);
	check(ioctl(fd, UFFDIO_REGISTER, &range) == 0);
	server = start_thread(serve, (void *)pages);
	for (long i = 0; i < ROUNDS; i++) {
		tick();
		sum += pages[i * PAGES / ROUNDS * PAGE];
	}
	join(server);
	printf("%ld\n", sum);
}
