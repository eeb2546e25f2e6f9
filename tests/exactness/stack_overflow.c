/* Recursion in mid-path overflows its stack at the same depth, and is handled on the other stack. */
#include "catch.h"

#define PAGES 4

static char *stack;
static volatile long depth;

static void recurse(void *limit)
{
	for (long i = ROUNDS; i--;)
		asm volatile(TICK "mov %%rsp, %%rbx; mov %1, %%rsp; movq $0, %0;"
				  "call 1f; jmp 3f;"
				  "1: incq %0; cmp %2, %0; je 2f; push %%rbp; call 1b; pop %%rbp;"
				  "2: ret;"
				  "3: mov %%rbx, %%rsp"
			     : "+m"(depth)
			     : "r"(stack + PAGES * PAGE), "r"(3 + opaque((long)!i) * (long)limit)
			     : "rbx", TICK_CLOBBERS);
}

int main(void)
{
	stack = map_pages(PAGES, PROT_READ | PROT_WRITE, MAP_PRIVATE);
	check(mprotect(stack, PAGE, PROT_NONE) == 0);
	check(faults(recurse, (void *)100000));
	printf("signal %d at depth %ld, address %+ld, rip %#lx\n", caught.si_signo, depth,
	       (char *)caught.si_addr - stack, relative(caught_rip));
}
