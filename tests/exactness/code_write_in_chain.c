/* A chain's own calls open, rewrite and close the file behind it, without one return. */
#include "code.h"

int main(void)
{
	static const char *const paths[] = { "decoy", "code" };
	int expected = 0;
	code_fn *code;

	write_code("decoy", 0);
	write_code("code", 0);
	code = map_code("code", NULL);
	for (int i = 1; i <= ROUNDS; i++) {
		int real = opaque(i % 100 == 0);

		write_code(paths[real], i);
		expected += real * (i - expected);
		check(code() == expected);
	}
	printf("%d\n", expected);
}
