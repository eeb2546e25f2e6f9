/* A timeout completes through task work, which a loop that waits for it cannot put off. For --icount. */
#include "ring.h"

#define TIMEOUT_NS 5000
#define ROUND_INSTRUCTIONS 3

int main(void)
{
	struct __kernel_timespec timeout = { .tv_nsec = TIMEOUT_NS };
	struct ring ring = start_ring();
	long waits = 0;

	for (unsigned int i = 0; i < ROUNDS; i++) {
		long rounds = 0;

		submit(&ring, (struct io_uring_sqe){ .opcode = IORING_OP_TIMEOUT,
						     .addr = (uint64_t)&timeout,
						     .len = 1 });
		asm volatile(TICK "1: inc %0; cmp %2, %1; je 1b"
			     : "+&r"(rounds)
			     : "m"(*ring.completed), "r"(i)
			     : TICK_CLOBBERS);
		check(rounds * ROUND_INSTRUCTIONS <= TIMEOUT_NS);
		waits += rounds > 1;
		*ring.consumed = i + 1;
	}
	check(waits > ROUNDS / 2);
	puts("each completion came at once");
}
