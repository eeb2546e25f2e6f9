/* Stays in a hot loop, and checks its own work. Creates "hot" once it is, and ends at "stop". */
#include "harness.h"

static ONE_COPY uint64_t run(void)
{
	uint64_t hash = 0;

	for (int i = 0; i < ROUNDS; i++)
		hash = mix(hash + i, call(SYS_getuid, 0, 0, 0));
	return hash;
}

int main(void)
{
	uint64_t expected = run();
	FILE *hot = fopen("hot.new", "w");

	check(hot && fprintf(hot, "%d\n", getpid()) > 0 && fclose(hot) == 0);
	check(rename("hot.new", "hot") == 0);
	while (access("stop", F_OK))
		check(run() == expected);
	check(run() == expected);
	puts("finished");
}
