/* A debugger that attaches in mid-run steps through the program's own instructions. */
#include "tracer.h"

int main(void)
{
	pid_t child = start_tracee();

	attach(child);
	while (stopped_registers(child).rip != (uint64_t)loop_store)
		check(resume(child, PTRACE_SINGLESTEP) == SIGTRAP);
	for (int i = 0; i < 40; i++) {
		check(resume(child, PTRACE_SINGLESTEP) == SIGTRAP);
		printf("%lld\n", stopped_registers(child).rip - (uint64_t)loop_start);
	}
	detach_and_finish(child);
}
