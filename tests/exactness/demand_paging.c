/* Pages that are first touched in mid-path appear, and the faults leave no mark on later frames. */
#include "harness.h"

static void on_signal(int number UNUSED, siginfo_t *info UNUSED, void *context)
{
	greg_t *frame = registers(context);

	printf("trap %lld error %lld cr2 %#llx\n", frame[REG_TRAPNO], frame[REG_ERR], frame[REG_CR2]);
}

static ONE_COPY long touch(volatile long *word, long step)
{
	long sum = 0;

	for (long i = 0; i < ROUNDS; i++, word += step) {
		/* The fault's exit leaves the second call native, but not the third. */
		tick();
		sum += *word += i;
		tick();
		tick();
	}
	return sum;
}

int main(void)
{
	const long step = PAGE / sizeof(long);
	long *far_below = (long *)__builtin_frame_address(0) - 16 * step;

	printf("anonymous %ld\n", touch(map_pages(ROUNDS, PROT_READ | PROT_WRITE, MAP_PRIVATE), step));
	printf("shared %ld\n", touch(map_pages(ROUNDS, PROT_READ | PROT_WRITE, MAP_SHARED), step));
	printf("stack %ld\n", touch(far_below - 64 * step, -step));
	handle(SIGUSR1, on_signal, 0);
	raise(SIGUSR1);
}
