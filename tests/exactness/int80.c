/* int $0x80 between translated calls takes the 32-bit numbers and registers. */
#include "harness.h"

/* As a 64-bit number, this is semget. */
#define GETPPID_32 64
#define UMASK_32 60

static long call_32(long number, long argument)
{
	asm volatile("int $0x80" : "+a"(number) : "b"(argument) : "r8", "r9", "r10", "r11", "memory");
	return number;
}

int main(void)
{
	call_32(UMASK_32, 0);
	for (long i = 1; i < ROUNDS; i++) {
		tick();
		check(call(SYS_getppid, 0, 0, 0) == call_32(GETPPID_32, 0));
		check(call_32(UMASK_32, i) == i - 1);
	}
	puts("32-bit calls");
}
