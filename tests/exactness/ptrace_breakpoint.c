/* A breakpoint in translated code stops every round. */
#include "tracer.h"

int main(void)
{
	const char *nop = opaque(&loop_store[0]) - 1;
	pid_t child = start_tracee();
	long original = *(const long *)nop, first = 0;

	attach(child);
	check(ptrace(PTRACE_POKETEXT, child, nop, (original & ~0xffL) | 0xcc) == 0);
	for (int i = 0; i < 30; i++) {
		check(resume(child, PTRACE_CONT) == SIGTRAP);
		check(stopped_registers(child).rip == (uint64_t)loop_store);
		first = first ?: shared->rounds;
		check(shared->rounds == first + i);
	}
	check(ptrace(PTRACE_POKETEXT, child, nop, original) == 0);
	detach_and_finish(child);
	puts("one stop in each round");
}
