/* Code in a writable mapping of a file changes by a plain store, and the new code runs. */
#include "code.h"

int main(void)
{
	struct code *code;

	write_code("code", 1);
	code = map_code("code", NULL);
	check(mprotect(code, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC) == 0);
	for (int constant = 1; constant <= 3; constant++) {
		expect_code((code_fn *)code, constant);
		code->constant++;
	}
}
