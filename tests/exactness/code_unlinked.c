/* A file that has lost its name can still be opened through /proc, and a write takes effect. */
#include "code.h"

int main(void)
{
	char path[32];
	code_fn *code;

	write_code("code", 1);
	sprintf(path, "/proc/self/fd/%d", open("code", O_RDONLY));
	code = map_code("code", NULL);
	expect_code(code, 1);
	check(unlink("code") == 0);
	for (int constant = 2; constant <= 3; constant++) {
		write_code(path, constant);
		expect_code(code, constant);
	}
}
