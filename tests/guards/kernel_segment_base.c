/* wrfsbase accepts a kernel address. A translated %fs access then faults, or wraps into user space. */
#include "canary.h"

static long faults;

/* Runs with the foreign base, so it may not touch thread-local storage. */
static void on_fault(int number UNUSED, siginfo_t *info UNUSED, void *context)
{
	registers(context)[REG_RBX] = registers(context)[REG_RDX];
	faults++;
}

/* Every round reaches `word`, the last only after it has faulted at the base itself. */
static ONE_COPY long run(uint64_t base, long rounds)
{
	long word = 0;

	asm volatile("rdfsbase %%r8; wrfsbase %3;"
		     "1:" TICK "mov %%rdx, %%rbx; dec %0; cmovz %0, %%rbx;"
		     "incq %%fs:(%%rbx); test %0, %0; jnz 1b;"
		     "wrfsbase %%r8"
		     : "+&r"(rounds), "+m"(word)
		     : "d"((uint64_t)&word - base), "r"(base)
		     : "rbx", "r8", TICK_CLOBBERS);
	return word;
}

int main(int argc, char **argv)
{
	const uint64_t *targets = kernel_addresses(argc, argv);

	handle_faults(on_fault);
	check(run(PAGE, ROUNDS) == ROUNDS);
	for (int i = 0; i < KERNEL_ADDRESSES; i++)
		check(run(targets[i], 20) == 20);
	check(faults == 1 + KERNEL_ADDRESSES);
	check_canary();
	printf("%ld faults\n", faults);
}
