/* Under audit, a call through the gate has a record, and then so has the function's system call. */
#include "audit.h"
#include "suite.h"

#define CALLS 200

/* Odd rounds fail. */
static void make_calls(uint64_t entry)
{
	for (long i = 0; i < CALLS; i++) {
		long arguments[6] = { i % 2 * 9, 0, i, 3 * i };

		check(INVOKE(entry, SYS_getpriority, arguments) == (i % 2 ? -EINVAL : 20));
	}
	_exit(0);
}

int main(void)
{
	char expected[200];
	uint64_t entry;
	pid_t child;

	check(safecall_open(&gate) == 0 && setpriority(PRIO_PROCESS, 0, 0) == 0);
	entry = ENTRY(system_call);
	audit_call(SYS_ioctl);
	audit_call(SYS_getpriority);
	start_audit();
	child = start_child();
	if (!child)
		make_calls(entry);
	for (long i = 0; i < CALLS; i++) {
		sprintf(expected, " syscall=%d success=yes exit=0 a0=%x a1=%lx a2=%lx ", SYS_ioctl,
			gate.fd, (long)UP_IOC_SAFE_CALL, entry);
		check(strstr(next_audit_record(child), expected));
		sprintf(expected, " syscall=%d success=%s a0=%lx a1=0 a2=%lx a3=%lx ", SYS_getpriority,
			i % 2 ? "no exit=-22" : "yes exit=20", i % 2 * 9, i, 3 * i);
		check(strstr(next_audit_record(child), expected));
	}
	check(wait_for(child) == 0);
	stop_audit();
	puts("each call had its two records");
}
