/* Other code is mapped or moved over translated code, and runs in its place. */
#include "code.h"

int main(void)
{
	code_fn *code;

	write_code("first", 1);
	write_code("second", 2);
	write_code("third", 3);
	code = map_code("first", NULL);
	expect_code(code, 1);
	expect_code(map_code("second", code), 2);
	expect_code(mremap(map_code("third", NULL), PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, code), 3);
}
