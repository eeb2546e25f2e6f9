/* A thread runs natively while it has a sampler of user mode that no software clock drives. */
#include "sampler.h"

static ONE_COPY void touch(char *pages)
{
	for (long i = 0; i < ROUNDS; i++) {
		tick();
		pages[i * PAGE] = 1;
	}
}

int main(void)
{
	char *warm = map_pages(ROUNDS, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_POPULATE);
	char *cold = map_pages(ROUNDS, PROT_READ | PROT_WRITE, MAP_SHARED);
	struct sampler faults;

	touch(warm);
	faults = start_sampler(PERF_COUNT_SW_PAGE_FAULTS, 1, true);
	touch(cold);
	check(sample_count(&faults) >= ROUNDS);
	check(munmap((void *)faults.control, (1 + SAMPLER_PAGES) * PAGE) == 0);
	check(close(faults.fd) == 0);
	touch(warm);
	puts("each fault was sampled");
}
