/* Each bypassed call has an audit record of its own, with its arguments and its result. */
#include "audit.h"

#define CALLS 200

static void make_calls(void)
{
	for (long i = 0; i < CALLS; i++) {
		long number = SYS_getpriority;
		register long fourth asm("r10") = 3 * i;

		/* Odd rounds fail. */
		asm volatile("syscall" : "+a"(number) : "D"(i % 2 * 9), "S"(0L), "d"(i), "r"(fourth)
			     : "rcx", "r11");
	}
	_exit(0);
}

int main(void)
{
	pid_t child;

	audit_call(SYS_getpriority);
	start_audit();
	child = start_child();
	if (!child)
		make_calls();
	for (int i = 0; i < CALLS; i++)
		puts(next_audit_record(child));
	check(wait_for(child) == 0);
	stop_audit();
}
