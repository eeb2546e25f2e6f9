/* With the trap flag set, a loop that is already translated traps once for each instruction. */
#include "flag.h"

static uint64_t traps, trail;

static void on_trap(int number UNUSED, siginfo_t *info, void *context)
{
	traps++;
	trail = mix(mix(trail, info->si_code), relative(registers(context)[REG_RIP]));
}

static ONE_COPY void run(long flags, long rounds)
{
	asm volatile(WITH_FLAGS("%1", "1:" TICK "nop; push %0; pop %0; dec %0; jnz 1b")
		     : "+&r"(rounds)
		     : "r"(flags)
		     : TICK_CLOBBERS);
}

int main(void)
{
	handle(SIGTRAP, on_trap, 0);
	run(0, ROUNDS);
	run(TRAP_FLAG, 30);
	run(0, ROUNDS);
	check(traps >= 30 * 6);
	printf("%lu traps at %#lx\n", traps, trail);
}
