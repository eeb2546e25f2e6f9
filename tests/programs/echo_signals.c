/* Stays in a hot loop, and prints the number of each signal. SIGTERM keeps its usual effect. */
#include "harness.h"

static void on_signal(int number, siginfo_t *info UNUSED, void *context UNUSED)
{
	dprintf(STDOUT_FILENO, "%d\n", number);
}

int main(void)
{
	for (int number = 1; number <= SIGRTMAX; number++)
		if (number != SIGTERM)
			sigaction(number, &(struct sigaction){ .sa_sigaction = on_signal }, NULL);
	for (long i = 0;; i++) {
		tick();
		if (i == ROUNDS)
			dprintf(STDOUT_FILENO, "ready\n");
	}
}
