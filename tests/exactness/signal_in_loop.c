/* A signal reaches a loop that never leaves translated code, and sees the program's own state. */
#include "harness.h"

#define SIGNALS 20

extern const char loop_start[], loop_end[];
static volatile long rounds, signals, stack_pointer;

static void on_alarm(int number UNUSED, siginfo_t *info UNUSED, void *context)
{
	static const int held[] = { REG_RBX, REG_RDX, REG_RBP, REG_RSI, REG_RDI, REG_R8,
				    REG_R9,  REG_R10, REG_R12, REG_R13, REG_R14, REG_R15 };
	static long last;
	greg_t *frame = registers(context);

	if (!rounds || signals == SIGNALS)
		return;
	check(frame[REG_RIP] >= (greg_t)loop_start && frame[REG_RIP] < (greg_t)loop_end);
	check(frame[REG_RSP] == stack_pointer);
	check((frame[REG_CSGSFS] & 0xffff) == 0x33);
	/* Of the flags that are not arithmetic, only IF and the fixed bit. */
	check((frame[REG_EFL] & ~0x8d5) == 0x202);
	for (size_t i = 0; i < COUNT(held); i++)
		check(frame[held[i]] == 100 + (long)i);
	/* On a busy host, signals can come with no progress between them. */
	if (rounds > last + 50) {
		last = rounds;
		signals++;
	}
}

int main(void)
{
	handle(SIGALRM, on_alarm, 0);
	every_ms(ITIMER_REAL, 10);
	asm volatile("mov %%rsp, %2; .set value, 100\n"
		     ".irp r, rbx, rdx, rbp, rsi, rdi, r8, r9, r10, r12, r13, r14, r15\n"
		     "mov $value, %%\\r; .set value, value + 1\n"
		     ".endr\n"
		     "loop_start:" TICK "incq %0; cmpq %3, %1; jne loop_start; loop_end:"
		     : "+m"(rounds), "+m"(signals), "=m"(stack_pointer)
		     : "i"(SIGNALS)
		     : "rbx", "rdx", "rbp", "rsi", "rdi", "r8", "r9", "r10", "r12", "r13", "r14",
		       "r15", TICK_CLOBBERS);
	printf("%ld signals\n", signals);
}
