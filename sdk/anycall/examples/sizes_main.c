/* Runs sizes.c in the kernel, or as ordinary code where it cannot. */
#include <anycall.h>

#include "sizes.h"

int add_sizes(struct sizes *sizes);

int main(int argc, char **argv)
{
	struct sizes sizes = { .paths = (const char **)argv + 1, .count = argc - 1 };
	struct anycall *program = anycall_open("sizes");
	int result;

	if (!program || anycall_run(program, &sizes, sizeof(sizes), &result)) {
		fprintf(stderr, "%s; making plain calls\n", anycall_error());
		result = add_sizes(&sizes);
	}
	anycall_close(program);
	printf("%lu bytes, %lu failures\n", sizes.bytes, sizes.failures);
	return result;
}
