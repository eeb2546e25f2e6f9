/* After a call, %rcx and %r11 hold the address and the flags, and nothing else has changed. */
#include "aim.h"

#define CALL "mov $" STRING(SYS_sched_yield) ", %eax; syscall;"

PROBE(one, CALL);
PROBE(computed_flags, "add %rdx, %rbx;" CALL);
PROBE(two, CALL "mov %rcx, %rbp; mov %r11, %rdx; sub %rbx, %rsi;" CALL);
PROBE(bad_stack, "mov %rdx, %rsp;" CALL);

int main(void)
{
	struct round rounds[128];

	for_each_probe(probe) {
		for (size_t i = 0; i < COUNT(rounds); i++)
			fill_round(&rounds[i], i);
		check(run_probe(probe, rounds, COUNT(rounds)) == 0);
	}
}
