/* The direction flag, set across calls or within a path, turns string instructions round. */
#include "flag.h"

static char buffer[4 * ROUNDS];

static ONE_COPY long fill(long flags)
{
	char *at = buffer + sizeof(buffer) / 2;
	long rounds = ROUNDS;

	asm volatile(WITH_FLAGS("%2", "1:" TICK "mov %0, %%rax; mov $2, %%ecx; rep stosb; dec %0; jnz 1b")
		     : "+&r"(rounds), "+&D"(at)
		     : "r"(flags)
		     : TICK_CLOBBERS);
	return at - buffer;
}

int main(void)
{
	uint64_t hash = 0;

	check(fill(0) == sizeof(buffer) && fill(DIRECTION_FLAG) == 0);
	for (int i = 0; i < ROUNDS; i++) {
		char *at = buffer + i + 8;

		asm volatile(TICK "std; mov $3, %%ecx; mov %%cl, %%al; rep stosb;" TICK "cld"
			     : "+D"(at)
			     :
			     : TICK_CLOBBERS);
		check(at == buffer + i + 5);
	}
	for (size_t i = 0; i < sizeof(buffer); i++)
		hash = mix(hash, buffer[i]);
	printf("%#lx\n", hash);
}
