/* Instructions that would succeed in ring 0, or that trap, do just what they do in ring 3. */
#include "probe.h"

PROBE(halt, "hlt");
PROBE(disable_interrupts, "cli");
PROBE(port, "in $0x80, %al");
PROBE(control_register, "mov %cr3, %rax");
PROBE(debug_register, "mov %dr7, %rax");
PROBE(model_register, "mov $0xc0000082, %ecx; rdmsr");
PROBE(swap_gs, "swapgs");
PROBE(open_smap, "stac");
PROBE(write_back, "wbinvd");
PROBE(undefined, "ud2");
PROBE(breakpoint, "int3");
PROBE(interrupt, "int $14");
PROBE(code_segment, "mov %cs, %eax; mov %ss, %edx");

int main(void)
{
	struct round rounds[12];

	for_each_probe(probe) {
		for (size_t i = 0; i < COUNT(rounds); i++)
			fill_round(&rounds[i], i);
		run_probe(probe, rounds, COUNT(rounds));
	}
	for (int i = 0; i < ROUNDS; i++)
		tick();
}
