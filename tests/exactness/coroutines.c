/* swapcontext returns to another stack's caller, from a call of its own. */
#include "harness.h"

static ucontext_t contexts[3];
static uint64_t hash;

static void coroutine(int self)
{
	for (int i = 0; i < ROUNDS; i++) {
		hash = mix(hash, self * ROUNDS + i);
		check(swapcontext(&contexts[self], &contexts[0]) == 0);
	}
}

int main(void)
{
	for (volatile int i = 1; i <= 2; i++) {
		check(getcontext(&contexts[i]) == 0);
		contexts[i].uc_stack.ss_sp = map_pages(8, PROT_READ | PROT_WRITE, MAP_PRIVATE);
		contexts[i].uc_stack.ss_size = 8 * PAGE;
		makecontext(&contexts[i], (void (*)(void))coroutine, 1, i);
	}
	for (volatile int i = 0; i < ROUNDS; i++)
		check(swapcontext(&contexts[0], &contexts[1 + (i % 3 == 0)]) == 0);
	printf("%#lx\n", hash);
}
