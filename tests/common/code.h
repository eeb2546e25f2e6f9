/* Machine code that a test places in a file or in memory, and changes while it runs. */
#pragma once

#include "harness.h"

/* Makes a call and returns a constant, so the constant is on a path between two calls. */
typedef int code_fn(void);

struct __attribute__((packed)) code {
	uint8_t call[7], move;
	int32_t constant;
	uint8_t ret;
};

static inline struct code code_returning(int constant)
{
	return (struct code){ { 0xb8, SYS_getppid, 0, 0, 0, 0x0f, 0x05 }, 0xb8, constant, 0xc3 };
}

/* Writes at an offset in a file, and leaves it closed. */
static inline void write_file(const char *path, off_t offset, const void *bytes, ssize_t length)
{
	int fd = open(path, O_WRONLY | O_CREAT, 0755);

	check(fd >= 0 && pwrite(fd, bytes, length, offset) == length && close(fd) == 0);
}

static inline void write_code(const char *path, int constant)
{
	struct code code = code_returning(constant);

	write_file(path, 0, &code, sizeof(code));
}

/* Maps a file's first page as code, at `address` unless that is null. */
static inline void *map_code(const char *path, void *address)
{
	int fd = open(path, O_RDONLY);
	int flags = MAP_PRIVATE | (address ? MAP_FIXED : 0);

	address = mmap(address, PAGE, PROT_READ | PROT_EXEC, flags, fd, 0);
	check(address != MAP_FAILED && close(fd) == 0);
	return address;
}

/* Runs code until it is hot. Every round must return `constant`, the first above all. */
static ONE_COPY UNUSED void expect_code(code_fn *code, int constant)
{
	for (int i = 0; i < ROUNDS; i++)
		check(code() == constant);
	printf("the code returns %d\n", constant);
}
