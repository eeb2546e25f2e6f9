/* Locked instructions stay atomic between traces on two CPUs. */
#include <stdatomic.h>

#include "harness.h"

#define STEPS 50
#define TURNS (4 * ROUNDS)

static _Atomic long added, exchanged, lock;
static long guarded;
static pthread_barrier_t start;

static void *run(void *cpu)
{
	pin((long)cpu);
	pthread_barrier_wait(&start);
	for (int i = 0; i < TURNS; i++) {
		tick();
		for (int step = 0; step < STEPS; step++) {
			long old = exchanged;

			added++;
			while (!atomic_compare_exchange_weak(&exchanged, &old, old + 1))
				;
			while (atomic_exchange(&lock, 1))
				;
			guarded++;
			atomic_store_explicit(&lock, 0, memory_order_release);
		}
	}
	return NULL;
}

int main(void)
{
	pthread_t other;

	check(pthread_barrier_init(&start, NULL, 2) == 0);
	other = start_thread(run, (void *)1);
	run(0);
	join(other);
	check(added == 2 * TURNS * STEPS && exchanged == added && guarded == added);
	printf("%ld\n", guarded);
}
