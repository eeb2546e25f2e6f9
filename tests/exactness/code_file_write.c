/* A write to the file behind translated code succeeds and takes effect, whoever makes it. */
#include "code.h"

int main(void)
{
	code_fn *code;
	pid_t child;

	write_code("code", 1);
	code = map_code("code", NULL);
	expect_code(code, 1);
	write_code("code", 2);
	expect_code(code, 2);
	child = start_child();
	if (!child) {
		write_code("code", 3);
		_exit(0);
	}
	check(wait_for(child) == 0);
	expect_code(code, 3);
}
