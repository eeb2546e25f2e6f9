/* longjmp leaves frames that a trace entered. */
#include "harness.h"

static jmp_buf point;

static ONE_COPY long descend(long depth, int value)
{
	tick();
	if (depth)
		return opaque(descend(depth - 1, value)) + 1;
	if (value % 3)
		_longjmp(point, value);
	return 0;
}

int main(void)
{
	volatile uint64_t hash = 0;

	for (volatile int i = 1; i <= ROUNDS; i++) {
		int value = _setjmp(point);

		hash = mix(hash, value ? value : descend(i % 4, i));
	}
	printf("%#lx\n", hash);
}
