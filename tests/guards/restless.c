/* Maps its code anew as soon as it has run, and so wants more translating than there is time for. */
#include "code.h"

#define SITES 16
#define PATH_LENGTH 900

static void write_paths(void)
{
	static const uint8_t tick[] = { 0xb8, SYS_getppid, 0, 0, 0, 0x0f, 0x05 };
	static const uint8_t load[] = { 0x48, 0x8b, 0x3f }; /* mov (%rdi), %rdi */
	static uint8_t code[SITES * (sizeof(tick) + PATH_LENGTH * sizeof(load)) + 1];
	uint8_t *at = code;

	for (int site = 0; site < SITES; site++) {
		at = mempcpy(at, tick, sizeof(tick));
		for (int i = 0; i < PATH_LENGTH; i++)
			at = mempcpy(at, load, sizeof(load));
	}
	*at = 0xc3;
	write_file("paths", 0, code, sizeof(code));
}

int main(int argc, char **argv)
{
	long start = now_ns(), size = 16 * PAGE;
	void *ring = &ring;
	int fd;

	check(argc == 2);
	write_paths();
	fd = open("paths", O_RDONLY);
	while (now_ns() - start < atol(argv[1]) * 1000000000) {
		void (*paths)(void *) = mmap(NULL, size, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0);

		check(paths != MAP_FAILED);
		for (long mapped = now_ns(); now_ns() - mapped < 100000000;)
			paths(ring);
		check(munmap(paths, size) == 0);
	}
	printf("%ld\n", now_ns() - start);
}
