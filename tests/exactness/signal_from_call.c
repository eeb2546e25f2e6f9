/* A signal that a bypassed call raises is handled before the next instruction. */
#include "harness.h"

extern const char after_site[];
static volatile long progress, signals;

static void on_signal(int number UNUSED, siginfo_t *info, void *context)
{
	greg_t *frame = registers(context);

	check(info->si_code == SI_USER && progress == 0);
	check(frame[REG_RIP] == (greg_t)after_site && frame[REG_RAX] == 0);
	check(frame[REG_RCX] == frame[REG_RIP] && frame[REG_R11] == frame[REG_EFL]);
	frame[REG_RAX] = 77;
	signals++;
}

int main(void)
{
	long self = getpid(), result;

	handle(SIGUSR1, on_signal, 0);
	for (long i = 1; i <= ROUNDS; i++) {
		long number = opaque(i % 20 ? 0 : SIGUSR1);

		progress = 0;
		asm volatile("syscall; after_site: movq $1, %1"
			     : "=a"(result), "=m"(progress)
			     : "a"(SYS_kill), "D"(self), "S"(number)
			     : "rcx", "r11", "memory");
		check(result == (number ? 77 : 0) && signals == i / 20);
	}
	printf("%ld signals\n", signals);
}
