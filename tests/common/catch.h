/* Abandons a function at its first fault. */
#pragma once

#include "harness.h"

static sigjmp_buf catch_point;
static siginfo_t caught;
static greg_t caught_rip;

static void catch_on_fault(int number UNUSED, siginfo_t *info, void *context)
{
	caught = *info;
	caught_rip = registers(context)[REG_RIP];
	siglongjmp(catch_point, 1);
}

/* Whether the function faults. If so, `caught` and `caught_rip` tell how. */
static ONE_COPY UNUSED bool faults(void (*function)(void *), void *argument)
{
	static bool handling;

	if (!handling)
		handle_faults(catch_on_fault);
	handling = true;
	if (sigsetjmp(catch_point, 1))
		return true;
	function(argument);
	return false;
}

/* Prints the last fault, with its addresses as offsets from `base`. */
static inline void print_caught(const void *base)
{
	printf("signal %d code %d address %+ld rip %+ld\n", caught.si_signo, caught.si_code,
	       (long)caught.si_addr - (long)base, (long)caught_rip - (long)base);
}
