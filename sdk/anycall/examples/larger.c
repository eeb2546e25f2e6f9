/* Prints the files of a tree that have more than some number of bytes. */
#include <anycall/tree.h>

ANYCALL_TREE_VISITOR(print_if_larger, const struct anycall_visit *visit, long *limit)
{
	struct statx status;

	if (visit->error)
		fprintf(stderr, "%s: %s\n", visit->path, strerror(visit->error));
	else if (!strcmp(visit->name, ".git"))
		return ANYCALL_SKIP_FOLDER;
	else if (!statx(visit->folder, visit->name, AT_SYMLINK_NOFOLLOW, STATX_SIZE, &status) &&
		 S_ISREG(status.stx_mode) && (long)status.stx_size > *limit)
		printf("%llu %s\n", status.stx_size, visit->path);
	return anycall_signal_pending() ? ANYCALL_STOP : ANYCALL_CONTINUE;
}

ANYCALL_PROGRAM(larger, struct anycall_words, arguments)
{
	const char __user *root = arguments->words[0];
	long limit;
	int result;

	if (arguments->count != 2) {
		fputs("usage: larger FOLDER BYTES\n", stderr);
		return 2;
	}
	limit = atol(arguments->words[1]);
	result = anycall_walk(root, anycall_scratch(), ANYCALL_SCRATCH_SIZE, print_if_larger, &limit);
	if (result < 0)
		perror(root);
	return result != 0;
}
