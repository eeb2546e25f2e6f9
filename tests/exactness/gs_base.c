/* %gs is the program's own, although in ring 0 it points at the kernel's per-CPU data. */
#include <asm/prctl.h>

#include "harness.h"

int main(void)
{
	static long blocks[2][2] = { { 0, 3 }, { 0, 1000 } };

	for (size_t block = 0; block < COUNT(blocks); block++) {
		long sum = 0, *base;

		check(call(SYS_arch_prctl, ARCH_SET_GS, (long)blocks[block], 0) == 0);
		for (int i = 0; i < ROUNDS; i++) {
			asm volatile(TICK "add %%gs:8, %0; incq %%gs:0" : "+r"(sum) : : TICK_CLOBBERS);
			asm volatile(TICK "rdgsbase %0" : "=r"(base) : : TICK_CLOBBERS);
			check(base == blocks[block]);
			tick();
			tick();
		}
		printf("%ld %ld\n", sum, blocks[block][0]);
	}
}
