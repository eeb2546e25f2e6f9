/* A child that replaces inherited code runs the new, while its parent still runs the old. */
#include "code.h"

int main(void)
{
	code_fn *code;
	pid_t child;

	write_code("first", 1);
	write_code("second", 2);
	code = map_code("first", NULL);
	expect_code(code, 1);
	child = start_child();
	if (!child) {
		expect_code(code, 1);
		expect_code(map_code("second", code), 2);
		exit(0);
	}
	check(wait_for(child) == 0);
	expect_code(code, 1);
}
