/* A bypassed read that a signal interrupts restarts under SA_RESTART, and otherwise fails. */
#include "harness.h"

extern const char read_site[];
static int ends[2];
static volatile long restarts;

static void on_alarm(int number UNUSED, siginfo_t *info UNUSED, void *context)
{
	greg_t *frame = registers(context);

	/* %rcx tells a rewound call from one that has yet to be made. */
	if (frame[REG_RIP] == (greg_t)read_site && frame[REG_RCX] == (greg_t)read_site + 2) {
		check(frame[REG_RAX] == SYS_read && frame[REG_RDI] == ends[0]);
		check(write(ends[1], "r", 1) == 1);
		restarts++;
	}
}

/* Reads of no bytes return at once. The last asks for one, and blocks. */
static ONE_COPY long read_until_blocked(void)
{
	long result = 0;
	char byte;

	for (long left = opaque(ROUNDS / 10); left--;)
		asm volatile("xor %%ecx, %%ecx; read_site: syscall"
			     : "=a"(result)
			     : "a"(SYS_read), "D"(ends[0]), "S"(&byte), "d"((long)!opaque(left))
			     : "rcx", "r11", "memory");
	return result;
}

int main(void)
{
	check(pipe(ends) == 0);
	for (int i = 0; i < 10; i++) {
		bool restarting = i % 2;

		restarts = 0;
		handle(SIGALRM, on_alarm, restarting ? SA_RESTART : 0);
		every_ms(ITIMER_REAL, 30);
		check(read_until_blocked() == (restarting ? 1 : -EINTR));
		every_ms(ITIMER_REAL, 0);
		check(restarts >= restarting);
		printf("%s\n", restarting ? "restarted" : "interrupted");
		/* A second signal may have come before the restarted read. */
		for (char byte; restarts-- > 1;)
			check(read(ends[0], &byte, 1) == 1);
	}
}
