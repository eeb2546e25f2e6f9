/* The x87 environment names the program's instruction and operand, never a trace's. */
#include "harness.h"

extern const char last_x87[];

static bool fxsave_has_address(void)
{
	struct _libc_fpstate state __attribute__((aligned(16)));
	bool seen = false;

	for (int i = 0; i < 10; i++) {
		asm volatile("fld1; fxsave64 %0; fninit" : "=m"(state));
		seen |= state.rip != 0;
	}
	return seen;
}

int main(void)
{
	static const double operand = 3;
	struct {
		uint32_t control, status, tags, instruction, selector, data, data_selector;
	} environment;
	long named = 0;

	puts(fxsave_has_address() ? "fxsave has the address" : "fxsave lacks the address");
	for (int i = 0; i < ROUNDS; i++) {
		asm volatile(TICK "fld1; last_x87: fmull %1; fnstenv %0; fninit"
			     : "=m"(environment)
			     : "m"(operand)
			     : TICK_CLOBBERS);
		/* Some CPUs forget the address at a switch. */
		named += environment.instruction == (uint32_t)(uint64_t)last_x87;
		tick();
		tick();
	}
	check(named > ROUNDS * 9 / 10);
	puts("the program's own address");
}
