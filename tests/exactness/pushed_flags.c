/* pushf shows the program's flags, and not those that a trace runs under. */
#include "aim.h"

PROBE(pushed, "pushf; pop %rax");
PROBE(identification, "pushf; xorl $0x200000, (%rsp); popf; pushf; pop %rax");

int main(void)
{
	for_each_probe(probe)
		check(run_aimed(probe, NULL, 0) == 0);
	for (int i = 0; i < ROUNDS; i++)
		tick();
}
