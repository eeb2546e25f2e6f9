/* A filter that checks the instruction pointer tells two sites of one chain apart. */
#include "filter.h"

extern const char after_refused_site[];

int main(void)
{
	uint64_t site = (uint64_t)after_refused_site;
	struct sock_filter filter[] = {
		LOAD(instruction_pointer),
		UNLESS_EQUAL_SKIP((uint32_t)site, 3),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, instruction_pointer) + 4),
		UNLESS_EQUAL_SKIP(site >> 32, 1),
		RETURN(SECCOMP_RET_ERRNO | EXDEV),
		RETURN(SECCOMP_RET_ALLOW),
	};

	install_filter(filter, COUNT(filter), 0);
	for (int i = 0; i < ROUNDS; i++) {
		long result = SYS_getppid;

		check(call(SYS_getppid, 0, 0, 0) > 0);
		asm volatile("syscall; after_refused_site:" : "+a"(result) : : "rcx", "r11");
		check(result == -EXDEV);
	}
	puts("one site was refused");
}
