/*
 * A POSIX timer on the thread's user time, and a perf sampler that leaves out the kernel, fire in a
 * loop that mostly computes. Each is measured against its like that counts all the thread's time.
 * It prints the percentage of that time which the sampler has found in the loop.
 */
#include "sampler.h"

#define PERIOD_NS 8000000
#define PERIODS 100
/* The kernel's numbers for the calling thread's clocks that the tick advances. */
#define ALL_TIME ((clockid_t)(~0u << 3 | 4))
#define USER_TIME (ALL_TIME | 1)

extern const char loop_start[], loop_end[];
static volatile long fired[NSIG];

static void on_signal(int number, siginfo_t *info UNUSED, void *context UNUSED)
{
	fired[number]++;
}

static void start_timer(clockid_t clock, int number)
{
	struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = number };
	struct itimerspec period = { { 0, PERIOD_NS }, { 0, PERIOD_NS } };
	timer_t timer;

	handle(number, on_signal, 0);
	check(timer_create(clock, &event, &timer) == 0);
	check(timer_settime(timer, 0, &period, NULL) == 0);
}

/* With a slow instruction, a loop that fits a run's budget outweighs even an emulated call. */
static ONE_COPY void compute(void)
{
	asm volatile(TICK "mov $3000, %%ecx;"
			  "loop_start: rdtsc; dec %%ecx; jnz loop_start; loop_end:"
		     :
		     :
		     : "rdx", TICK_CLOBBERS);
}

int main(void)
{
	struct sampler all, user;
	long in_loop = 0;

	for (int i = 0; i < 4 * ROUNDS; i++)
		compute();
	all = start_sampler(PERF_COUNT_SW_TASK_CLOCK, PERIOD_NS, false);
	user = start_sampler(PERF_COUNT_SW_TASK_CLOCK, PERIOD_NS + 1000000, true);
	handle(SIGIO, on_signal, 0);
	check(fcntl(user.fd, F_SETOWN, getpid()) == 0 && fcntl(user.fd, F_SETFL, O_ASYNC) == 0);
	start_timer(USER_TIME, SIGVTALRM);
	start_timer(ALL_TIME, SIGPROF);
	while (fired[SIGPROF] < PERIODS)
		compute();

	for (long i = 0; i < sample_count(&user); i++) {
		const char *ip = (const char *)user.samples[i].ip;

		check(user.samples[i].header.misc == PERF_RECORD_MISC_USER && (long)ip > 0);
		in_loop += ip >= loop_start && ip < loop_end;
	}
	check(fired[SIGVTALRM] >= PERIODS / 3);
	check(fired[SIGIO] >= sample_count(&all) / 3);
	printf("%ld\n", 100 * in_loop / sample_count(&all));
}
