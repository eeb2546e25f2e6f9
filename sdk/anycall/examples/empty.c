/* Prints the names of the empty files in a folder. */
#include <anycall/program.h>

ANYCALL_VISITOR(print_if_empty, int folder, const struct anycall_entry *entry, long *found)
{
	struct stat status;

	if (fstatat(folder, entry->name, &status, AT_SYMLINK_NOFOLLOW))
		return errno != ENOENT;
	if (S_ISREG(status.st_mode) && status.st_size == 0) {
		write(STDOUT_FILENO, entry->name, anycall_string_length(entry->name, 255));
		write(STDOUT_FILENO, "\n", 1);
		++*found;
	}
	return anycall_signal_pending();
}

ANYCALL_PROGRAM(empty, struct anycall_words, arguments)
{
	struct anycall_directory folder = { .buffer = anycall_scratch(), .size = 4096 };
	long found = 0;
	int stopped;

	folder.fd = arguments->count ? open(arguments->words[0], O_RDONLY | O_DIRECTORY) :
				       open(".", O_RDONLY | O_DIRECTORY);
	if (folder.fd < 0)
		return 2;
	stopped = anycall_iterdents(&folder, print_if_empty, &found);
	close(folder.fd);
	return stopped ? 2 : found == 0;
}
