/* Loops that each add one of the cost model's parts to getppid. */
#include <err.h>
#include <string.h>
#include <sys/mman.h>

#include "workload.h"

#define GETPPID "mov $110, %%eax; syscall;"
#define LOOP(body) asm volatile("jmp 2f; 1:" body "2: sub $1, %0; jnc 1b" : "+r"(count) \
				: : "rax", "rbx", "rcx", "rdx", "r11", "memory")

static void chain(uint64_t count)
{
	LOOP(GETPPID);
}

/* No trace can hold cpuid. */
static void leave(uint64_t count)
{
	LOOP(GETPPID "cpuid;");
}

/* Thirty fragments, in which the nops become nothing. */
static void links(uint64_t count)
{
	LOOP(GETPPID ".rept 30000; nop; .endr;");
}

/* Generated code that cannot be read gets no trace. */
static void hook(uint64_t count)
{
	static const unsigned char code[] = {
		0xeb, 0x07, 0xb8, 110, 0, 0, 0, 0x0f, 0x05, 0x48, 0x83, 0xef, 1, 0x73, 0xf3, 0xc3,
	};
	static void *copy;

	if (!copy) {
		copy = mmap(NULL, sizeof(code), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		if (copy == MAP_FAILED)
			err(1, "mmap");
		memcpy(copy, code, sizeof(code));
		if (mprotect(copy, sizeof(code), PROT_EXEC))
			err(1, "mprotect");
	}
	((void (*)(uint64_t))copy)(count);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(uint64_t count);
	} parts[] = { { "chain", chain }, { "exit", leave }, { "link", links }, { "hook", hook } };

	for (size_t i = 0; argc == 4 && i < sizeof(parts) / sizeof(*parts); i++) {
		if (!strcmp(argv[1], parts[i].name)) {
			measure(parts[i].run, argv + 2);
			return 0;
		}
	}
	errx(2, "usage: parts chain|exit|link|hook WARM-UP COUNT");
}
