/* A hot loop that compares what it reads with a global, which another CPU sees change at every round. */
#include <stdio.h>
#include <unistd.h>

long sequence;

int main(void)
{
	int ends[2];
	long got;

	if (pipe(ends))
		return 2;
	while (++sequence < 150000) {
		if (write(ends[1], &sequence, 8) != 8 || read(ends[0], &got, 8) != 8)
			return 2;
		if (got != sequence) {
			fprintf(stderr, "bad record %ld\n", got);
			return 1;
		}
	}
}
