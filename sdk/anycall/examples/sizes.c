/* Adds up the sizes of files. */
#include "sizes.h"

ANYCALL_STEP(add_size, uint32_t i, struct sizes *sizes, void *fixed)
{
	const char __user *path;
	struct stat status;

	(void)fixed;
	if (anycall_copy_from_user(&path, &sizes->paths[i], sizeof(path)) || stat(path, &status))
		sizes->failures++;
	else
		sizes->bytes += status.st_size;
	return 0;
}

ANYCALL_PROGRAM(add_sizes, struct sizes, sizes)
{
	return anycall_loop(sizes->count, add_size, sizes, NULL) < 0;
}
