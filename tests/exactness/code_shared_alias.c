/* Stores through a second, shared mapping of the code's file take effect. */
#include "code.h"

int main(void)
{
	struct code *alias;
	code_fn *code;
	int fd;

	write_code("code", 1);
	code = map_code("code", NULL);
	expect_code(code, 1);
	fd = open("code", O_RDWR);
	alias = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	check(alias != MAP_FAILED && close(fd) == 0);
	for (int constant = 2; constant <= 4; constant++) {
		alias->constant = constant;
		expect_code(code, constant);
	}
}
