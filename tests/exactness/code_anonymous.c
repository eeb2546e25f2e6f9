/* A JIT's code changes between calls, and the new code runs. */
#include "code.h"

int main(void)
{
	struct code *code = map_pages(1, PROT_NONE, MAP_PRIVATE);

	for (int constant = 1; constant <= 3; constant++) {
		check(mprotect(code, PAGE, PROT_READ | PROT_WRITE) == 0);
		*code = code_returning(constant);
		check(mprotect(code, PAGE, PROT_READ | PROT_EXEC) == 0);
		expect_code((code_fn *)code, constant);
	}
}
