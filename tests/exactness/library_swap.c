/* After dlclose and dlopen, the new library's code runs at the old library's address. */
#include <dlfcn.h>

#include "code.h"

int main(int argc, char **argv)
{
	code_fn *first = NULL;

	check(argc == 3);
	for (int i = 0; i < 4; i++) {
		void *library = dlopen(argv[1 + i % 2], RTLD_NOW);
		code_fn *code;

		check(library);
		code = dlsym(library, "plugin");
		first = first ?: code;
		check(code == first);
		expect_code(code, 1 + i % 2);
		check(dlclose(library) == 0);
	}
}
