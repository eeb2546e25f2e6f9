/* The alignment flag survives calls, and traps misaligned accesses if the CPU does. QEMU does not. */
#include "flag.h"

static long traps;

static void on_bus_error(int number UNUSED, siginfo_t *info UNUSED, void *context)
{
	registers(context)[REG_RBX] &= ~7;
	traps++;
}

static ONE_COPY long run(long flags)
{
	static long words[2];
	long rounds = ROUNDS, seen;

	asm volatile(WITH_FLAGS("%2", "1:" TICK "lea 1(%3), %%rbx; incq (%%rbx); dec %0; jnz 1b;"
				      "mov %%r11, %1")
		     : "+&r"(rounds), "=&r"(seen)
		     : "r"(flags), "r"(words)
		     : "rbx", TICK_CLOBBERS);
	return seen & ALIGNMENT_FLAG;
}

int main(void)
{
	handle(SIGBUS, on_bus_error, 0);
	check(!run(0) && run(ALIGNMENT_FLAG) && !run(0));
	printf("%ld traps\n", traps);
}
