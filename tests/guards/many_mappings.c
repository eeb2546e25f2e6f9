/* A program with hot code in more mappings than the module watches for one process. */
#include <underpass.h>

#include "code.h"

int main(void)
{
	for (int i = 0; i < UP_MAX_MAPPINGS + 8; i++) {
		char path[16];
		code_fn *code;

		sprintf(path, "code-%d", i);
		write_code(path, i);
		code = map_code(path, NULL);
		for (int round = 0; round < 20; round++)
			check(code() == i);
	}
	puts("each returned its own");
}
