/* Vector registers and MXCSR are each thread's own, across calls that switch between threads. */
#include "harness.h"

#define EACH_REGISTER ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14\n"

struct job {
	uint32_t control, seed;
	float vectors[15][8];
};

static void *divide(void *argument)
{
	struct job *job = argument;
	float divisor = 1.0f + 1.0f / (1000 + job->seed);
	long rounds = ROUNDS;

	for (size_t n = 0; n < COUNT(job->vectors); n++)
		for (size_t lane = 0; lane < 8; lane++)
			job->vectors[n][lane] = job->seed + n * 8 + lane;
	asm volatile("vbroadcastss %3, %%ymm15; ldmxcsr %1\n"
		     EACH_REGISTER "vmovups \\n*32(%2), %%ymm\\n; .endr\n"
		     "1: mov %4, %%eax; syscall\n"
		     EACH_REGISTER "vdivps %%ymm15, %%ymm\\n, %%ymm\\n; .endr\n"
		     /* A path without vector code must keep them too. */
		     "mov %4, %%eax; syscall; dec %0; jnz 1b\n"
		     EACH_REGISTER "vmovups %%ymm\\n, \\n*32(%2); .endr\n"
		     "stmxcsr %1; vzeroupper"
		     : "+&r"(rounds), "+m"(job->control)
		     : "r"(job->vectors), "m"(divisor), "i"(SYS_sched_yield)
		     : "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9",
		       "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15", TICK_CLOBBERS);
	return NULL;
}

int main(void)
{
	/* Each rounds its own way. */
	static struct job jobs[] = { { 0x1f80, 1, {} }, { 0x3f80, 2, {} }, { 0x5f80, 3, {} } };
	pthread_t threads[COUNT(jobs)];

	pin(0);
	for (size_t i = 0; i < COUNT(jobs); i++)
		threads[i] = start_thread(divide, &jobs[i]);
	for (size_t i = 0; i < COUNT(jobs); i++) {
		uint64_t hash = 0;

		join(threads[i]);
		for (size_t byte = 0; byte < sizeof(jobs[i].vectors); byte++)
			hash = mix(hash, ((uint8_t *)jobs[i].vectors)[byte]);
		printf("mxcsr %#x vectors %#lx\n", jobs[i].control, hash);
	}
}
