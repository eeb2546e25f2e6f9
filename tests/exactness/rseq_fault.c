/* A signal for a fault inside a critical section sees the abort handler, and the section aborts. */
#include "restartable.h"

static long faults;

static void on_fault(int number UNUSED, siginfo_t *info UNUSED, void *context)
{
	check(((uint32_t *)registers(context)[REG_RIP])[-1] == RSEQ_SIG);
	faults++;
}

static ONE_COPY bool store(volatile struct rseq *area, long pointer)
{
	tick();
	CRITICAL_SECTION("nop; movq $1, (%[pointer])", area, [pointer] "r"(pointer));
	return true;
aborted:
	return false;
}

int main(void)
{
	volatile struct rseq *area = own_rseq();
	static long word;

	handle_faults(on_fault);
	for (long i = 1; i <= ROUNDS; i++) {
		long good = opaque((long)(i % 20 != 0));

		/* Preemption too can abort a section, before its fault. */
		while (!store(area, good * (long)&word) && faults < i / 20 + good)
			;
		check(faults == i / 20);
	}
	printf("%ld aborts for faults\n", faults);
}
