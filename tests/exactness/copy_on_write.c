/* A store in mid-path copies a page that a parent or a file shares, and never writes through. */
#include "harness.h"

#define WORDS (PAGE / sizeof(long))

static ONE_COPY void add_to_each(volatile long *pages, long amount)
{
	for (long i = 0; i < ROUNDS; i++) {
		/* The read maps the page, so the store meets a present, read-only one. */
		long old = pages[i * WORDS];

		tick();
		pages[i * WORDS] = old + amount;
		tick();
	}
}

static void check_each(const long *pages, long value)
{
	for (long i = 0; i < ROUNDS; i++)
		check(pages[i * WORDS] == value);
}

int main(void)
{
	int fd = memfd_create("data", 0);
	long *file, *copy;
	pid_t child;

	check(ftruncate(fd, ROUNDS * PAGE) == 0);
	file = mmap(NULL, ROUNDS * PAGE, PROT_READ, MAP_SHARED, fd, 0);
	copy = mmap(NULL, ROUNDS * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, 0);
	add_to_each(copy, 1);
	child = start_child();
	if (!child) {
		add_to_each(copy, 10);
		check_each(copy, 11);
		_exit(0);
	}
	check(wait_for(child) == 0);
	check_each(copy, 1);
	check_each(file, 0);
	puts("each has its own");
}
