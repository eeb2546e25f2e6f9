/* A fault's frame has the vector state that the trace computed, and a handler's edit of it holds. */
#include "harness.h"

static long faults;

static void on_fault(int number UNUSED, siginfo_t *info UNUSED, void *context)
{
	uint32_t *xmm5 = ((ucontext_t *)context)->uc_mcontext.fpregs->_xmm[5].element;

	check(xmm5[0] == registers(context)[REG_RDX]);
	xmm5[0] = 0;
	registers(context)[REG_RBX] = (greg_t)&faults;
	faults++;
}

int main(void)
{
	handle_faults(on_fault);
	for (long i = 1; i <= ROUNDS; i++) {
		long good = opaque((long)(i % 20 != 0)), pointer = good * (long)&faults, result;

		asm volatile(TICK "movq %%rdx, %%xmm5; mov (%%rbx), %%rax;" TICK "movq %%xmm5, %0"
			     : "=r"(result), "+b"(pointer)
			     : "d"(i)
			     : "xmm5", TICK_CLOBBERS);
		check(result == good * i);
	}
	printf("%ld faults\n", faults);
}
