/*
 * Calls getppid from a loop that it has written into memory which stays writable, as a JIT does.
 *
 * usage: generated COUNT
 */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

extern const char loop_start[], loop_end[];

/* void loop(long count, pid_t (*call)(void)) */
asm(".pushsection .rodata\n"
    "loop_start: push %rbx; push %rbp; push %rax\n"
    "	mov %rdi, %rbx; mov %rsi, %rbp\n"
    "1:	call *%rbp\n"
    "	dec %rbx; jg 1b\n"
    "	pop %rax; pop %rbp; pop %rbx; ret\n"
    "loop_end: .popsection");

int main(int argc, char **argv)
{
	void (*loop)(long, pid_t (*)(void));
	size_t size = loop_end - loop_start;

	loop = mmap(NULL, size, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (argc != 2 || loop == MAP_FAILED)
		return EXIT_FAILURE;
	memcpy(loop, loop_start, size);
	loop(atol(argv[1]), getppid);
}
