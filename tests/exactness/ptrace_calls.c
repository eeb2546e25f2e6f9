/* A tracer that attaches in mid-run sees every call's entry and exit, and no sign of the hook. */
#include "tracer.h"

#define GET_DISPATCH_CONFIG 0x4211

int main(void)
{
	pid_t child = start_tracee();
	uint64_t dispatch[4] = { 0 };
	long first = 0;

	attach(child);
	/* Kernels before 6.4 refuse the request. */
	ptrace(GET_DISPATCH_CONFIG, child, sizeof(dispatch), dispatch);
	printf("dispatch mode %lu selector %#lx range %#lx+%#lx\n", dispatch[0], dispatch[1],
	       dispatch[2], dispatch[3]);
	for (int i = 0; i < 60; i++) {
		struct user_regs_struct state;

		check(resume(child, PTRACE_SYSCALL) == (SIGTRAP | 0x80));
		state = stopped_registers(child);
		check(state.orig_rax == SYS_getppid && (long)state.rax == (i % 2 ? getpid() : -ENOSYS));
		first = first ?: shared->rounds;
		check(shared->rounds == first + i / 2);
	}
	detach_and_finish(child);
}
