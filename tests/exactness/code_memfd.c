/* A memfd is writable without ever having been opened, and a write to it takes effect. */
#include "code.h"

int main(void)
{
	int fd = memfd_create("code", 0);
	code_fn *code;

	check(ftruncate(fd, PAGE) == 0);
	code = mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0);
	check(code != MAP_FAILED);
	for (int constant = 1; constant <= 3; constant++) {
		struct code new = code_returning(constant);

		check(pwrite(fd, &new, sizeof(new), 0) == sizeof(new));
		expect_code(code, constant);
	}
}
