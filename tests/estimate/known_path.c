/* Calls getppid for about a second, with a path of a known kind between the calls. */
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LOOP(path)							\
	asm volatile("1: mov %0, %%eax; syscall; " path "; jmp 1b"	\
		     : : "i"(SYS_getppid) : "rax", "rbx", "rcx", "rdx", "r11")

int main(int argc, char **argv)
{
	alarm(1);
	if (argc > 1 && !strcmp(argv[1], "cpuid"))
		LOOP("cpuid");
	LOOP(".rept 40; inc %%edx; .endr");
}
