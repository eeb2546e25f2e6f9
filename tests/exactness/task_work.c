/* Work that the kernel leaves for the return to user space is done before the next call. */
#include "harness.h"

int main(void)
{
	for (int i = 0; i < ROUNDS; i++) {
		int ends[2];
		char byte;

		/* The last reference to a file goes as task work, and only then does the pipe end. */
		check(pipe2(ends, O_NONBLOCK) == 0 && dup2(ends[0], ends[1]) == ends[1]);
		check(read(ends[0], &byte, 1) == 0);
		check(close(ends[0]) == 0 && close(ends[1]) == 0);
	}
	puts("each pipe ended at once");
}
