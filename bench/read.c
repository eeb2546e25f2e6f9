/*
 * Reads a file in blocks, over and over. After each block it does nothing,
 * sums the block, or runs a given number of instructions over it.
 */
#include <fcntl.h>

#include "workload.h"

#define MAX_BLOCK 4096
#define ROUND_INSTRUCTIONS 10

static uint64_t block[MAX_BLOCK / sizeof(uint64_t)];
static volatile uint64_t result;
static uint64_t rounds;
static size_t size;
static int file;

static inline void read_block(void)
{
	ssize_t got;

	while (!(got = read(file, block, size)))
		if (lseek(file, 0, SEEK_SET))
			err(1, "lseek");
	if (got < 0)
		err(1, "read");
}

static void only_read(uint64_t count)
{
	while (count--)
		read_block();
}

static void read_and_sum(uint64_t count)
{
	while (count--) {
		read_block();
		result = sum_words(block, size);
	}
}

/*
 * In assembly, so that the length does not depend on the compiler. Four
 * instructions in ten touch memory, as in the paths of real programs.
 */
static void read_and_compute(uint64_t count)
{
	while (count--) {
		uint64_t left = rounds, value = 0, index;

		read_block();
		asm volatile("1: mov %k0, %k2\n"
			     "and $7, %k2\n"
			     "add (%3,%2,8), %1\n"
			     "rol $5, %1\n"
			     "xor 8(%3), %1\n"
			     "mov %1, (%3,%2,8)\n"
			     "add %0, %1\n"
			     "sub 16(%3), %1\n"
			     "dec %0\n"
			     "jnz 1b"
			     : "+&r"(left), "+&r"(value), "=&r"(index) : "r"(block) : "cc", "memory");
	}
}

int main(int argc, char **argv)
{
	void (*operate)(uint64_t) = read_and_compute;

	if (argc != 6)
		errx(2, "usage: read FILE BYTES none|sum|INSTRUCTIONS WARM-UP COUNT");
	file = open(argv[1], O_RDONLY);
	if (file < 0)
		err(1, "%s", argv[1]);
	size = number(argv[2]);
	if (!size || size > MAX_BLOCK)
		errx(2, "a block has from 1 to %d bytes", MAX_BLOCK);
	if (!strcmp(argv[3], "none"))
		operate = only_read;
	else if (!strcmp(argv[3], "sum"))
		operate = read_and_sum;
	else if (!(rounds = number(argv[3]) / ROUND_INSTRUCTIONS))
		errx(2, "give %d instructions or more", ROUND_INSTRUCTIONS);
	/* A file on a disk is to come from the disk. This leaves one in tmpfs alone. */
	if ((errno = posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED)))
		err(1, "posix_fadvise");
	measure(operate, argv + 4);
}
