/* A loop over 30 sites, of which none has more calls than another. */
#include <sys/syscall.h>

int main(void)
{
	for (int round = 0; round < 30000; round++)
		asm volatile(".rept 30; mov %0, %%eax; syscall; .endr"
			     : : "i"(SYS_getpid) : "rax", "rcx", "r11");
}
