/*
 * Two functions run between the calls, one three times as long as the other. It prints the share of
 * the longer one, as a perf sampler that takes in the kernel finds it, and as a signal does.
 */
#include "sampler.h"

#define SAMPLES 400

#define FUNCTION(name, rounds)                                                   \
	extern const char __start_##name[], __stop_##name[];                     \
	static ONE_COPY __attribute__((section(#name))) void name##_run(void)    \
	{                                                                        \
		asm volatile("mov $" #rounds ", %%ecx; 1: rdtsc; dec %%ecx; jnz 1b" \
			     :                                                   \
			     :                                                   \
			     : "rax", "rcx", "rdx");                             \
	}

FUNCTION(longer, 1500)
FUNCTION(shorter, 500)

struct profile {
	long longer, shorter;
};

static volatile struct profile by_signal;

static void add(volatile struct profile *profile, const char *ip)
{
	profile->longer += ip >= __start_longer && ip < __stop_longer;
	profile->shorter += ip >= __start_shorter && ip < __stop_shorter;
}

static void on_signal(int number UNUSED, siginfo_t *info UNUSED, void *context)
{
	add(&by_signal, (char *)registers(context)[REG_RIP]);
}

static ONE_COPY void work(void)
{
	for (int i = 0; i < ROUNDS / 10; i++) {
		tick();
		longer_run();
		shorter_run();
	}
}

static void print_share(volatile struct profile *profile)
{
	check(profile->longer + profile->shorter >= SAMPLES / 2);
	printf("%ld\n", 100 * profile->longer / (profile->longer + profile->shorter));
}

int main(void)
{
	struct profile by_perf = { 0 };
	struct sampler sampler;

	for (int i = 0; i < 10; i++)
		work();
	sampler = start_sampler(PERF_COUNT_SW_CPU_CLOCK, 1000000, false);
	while (sample_count(&sampler) < 4 * SAMPLES)
		work();
	for (long i = 0; i < 4 * SAMPLES; i++)
		if (sampler.samples[i].header.misc == PERF_RECORD_MISC_USER)
			add(&by_perf, (char *)sampler.samples[i].ip);
	print_share(&by_perf);

	handle(SIGPROF, on_signal, 0);
	every_ms(ITIMER_PROF, 1);
	while (by_signal.longer + by_signal.shorter < SAMPLES)
		work();
	print_share(&by_signal);
}
