/* A filter's trap names the program's own site, and the handler supplies the result. */
#include "filter.h"

static void on_trap(int number UNUSED, siginfo_t *info, void *context)
{
	greg_t *frame = registers(context);

	check(info->si_call_addr == after_marked_site && frame[REG_RIP] == (greg_t)after_marked_site);
	printf("code %d call %d arch %#x data %d rax %lld rcx %#lx r11 %#llx\n", info->si_code,
	       info->si_syscall, info->si_arch, info->si_errno, frame[REG_RAX],
	       relative(frame[REG_RCX]), frame[REG_R11]);
	frame[REG_RAX] = -77;
}

int main(void)
{
	handle(SIGSYS, on_trap, 0);
	filter_marked(SECCOMP_RET_TRAP | 9, 0);
	for (int i = 0; i < 2; i++)
		check(run_until_marked() == -77);
}
