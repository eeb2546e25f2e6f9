/* Translated code is patched between two calls of mprotect, and then reverts to its file's. */
#include "code.h"

int main(void)
{
	struct code *code;

	write_code("code", 1);
	code = map_code("code", NULL);
	expect_code((code_fn *)code, 1);
	for (int constant = 2; constant <= 3; constant++) {
		check(mprotect(code, PAGE, PROT_READ | PROT_WRITE) == 0);
		code->constant = constant;
		check(mprotect(code, PAGE, PROT_READ | PROT_EXEC) == 0);
		expect_code((code_fn *)code, constant);
	}
	check(madvise(code, PAGE, MADV_DONTNEED) == 0);
	expect_code((code_fn *)code, 1);
}
