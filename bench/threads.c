/*
 * Many threads, all alive at once, that each call getppid. The counts are per
 * thread. The CPU time is that of the loops alone, without the barriers.
 */
#include <pthread.h>

#include "workload.h"

#define STACK_SIZE (64 * 1024)

static pthread_barrier_t barrier;
static _Atomic uint64_t cpu[2];
static uint64_t counts[2];

static void *work(void *unused)
{
	for (volatile int pass = 0; pass < 2; pass++) {
		uint64_t start;

		pthread_barrier_wait(&barrier);
		start = now(CLOCK_THREAD_CPUTIME_ID);
		for (uint64_t left = counts[pass]; left; left--)
			getppid();
		cpu[pass] += now(CLOCK_THREAD_CPUTIME_ID) - start;
		pthread_barrier_wait(&barrier);
	}
	return unused;
}

int main(int argc, char **argv)
{
	uint64_t threads, elapsed;
	pthread_attr_t attributes;

	if (argc != 4)
		errx(2, "usage: threads THREADS WARM-UP COUNT");
	threads = number(argv[1]);
	counts[0] = number(argv[2]);
	counts[1] = number(argv[3]);
	pthread_barrier_init(&barrier, NULL, threads + 1);
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_SIZE);
	while (threads--) {
		pthread_t thread;

		if ((errno = pthread_create(&thread, &attributes, work, NULL)))
			err(1, "pthread_create");
	}
	pthread_barrier_wait(&barrier);
	pthread_barrier_wait(&barrier);
	elapsed = now(CLOCK_MONOTONIC);
	pthread_barrier_wait(&barrier);
	pthread_barrier_wait(&barrier);
	report(now(CLOCK_MONOTONIC) - elapsed, cpu[1]);
}
