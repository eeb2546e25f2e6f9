/* Stays in a hot loop, and prints the number of each signal. SIGTERM keeps its usual effect. */
#include "harness.h"

/* The next signal comes as soon as a line is out, and stdio would deadlock if that caught it locked. */
static void print(const char *line)
{
	check(write(STDOUT_FILENO, line, strlen(line)) > 0);
}

static void on_signal(int number, siginfo_t *info UNUSED, void *context UNUSED)
{
	const char line[] = { '0' + number / 10, '0' + number % 10, '\n', 0 };

	print(line + (number < 10));
}

int main(void)
{
	for (int number = 1; number <= SIGRTMAX; number++)
		if (number != SIGTERM)
			sigaction(number, &(struct sigaction){ .sa_sigaction = on_signal }, NULL);
	for (long i = 0;; i++) {
		tick();
		if (i == ROUNDS)
			print("ready\n");
	}
}
