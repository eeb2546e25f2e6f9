/* rdtsc in a translated loop faults once the program has asked for that. */
#include "harness.h"

static long faults;

static void on_fault(int number UNUSED, siginfo_t *info UNUSED, void *context)
{
	registers(context)[REG_RIP] += 2;
	faults++;
}

static ONE_COPY void run(long rounds)
{
	while (rounds--)
		asm volatile(TICK "rdtsc" ::: "rdx", TICK_CLOBBERS);
}

int main(void)
{
	handle_faults(on_fault);
	run(ROUNDS);
	check(prctl(PR_SET_TSC, PR_TSC_SIGSEGV) == 0);
	run(50);
	check(prctl(PR_SET_TSC, PR_TSC_ENABLE) == 0);
	run(ROUNDS);
	check(faults == 50);
	printf("%ld faults\n", faults);
}
