/* Writes through /proc/self/mem take effect. Only the first one changes the page tables. */
#include "code.h"

int main(void)
{
	struct code *code;

	write_code("code", 1);
	code = map_code("code", NULL);
	expect_code((code_fn *)code, 1);
	for (int constant = 2; constant <= 4; constant++) {
		struct code new = code_returning(constant);

		write_file("/proc/self/mem", (off_t)code, &new, sizeof(new));
		expect_code((code_fn *)code, constant);
	}
}
