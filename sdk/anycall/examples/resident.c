/* Adds up the resident pages of all processes. */
#include <anycall/program.h>

struct total {
	long pages, processes;
};

ANYCALL_VISITOR(add, int folder, const struct anycall_entry *entry, struct total *total)
{
	char path[64], text[128];
	long size;
	int fd;

	if (!isdigit(anycall_peek(entry->name)))
		return 0;
	snprintf(path, sizeof(path), "%s/statm", entry->name);
	fd = openat(folder, path, O_RDONLY);
	if (fd < 0)
		return 0;
	size = read(fd, text, sizeof(text) - 1);
	close(fd);
	if (size <= 0)
		return 0;
	text[size] = 0;
	total->pages += strtol(strchr(text, ' '), NULL, 10);
	total->processes++;
	return 0;
}

ANYCALL_PROGRAM(resident, struct anycall_words, arguments)
{
	struct anycall_directory folder = { .buffer = anycall_scratch(), .size = 4096 };
	struct total total = { 0 };

	folder.fd = open("/proc", O_RDONLY | O_DIRECTORY);
	if (folder.fd < 0)
		return 2;
	anycall_iterdents(&folder, add, &total);
	close(folder.fd);
	printf("%ld processes, %ld pages\n", total.processes, total.pages);
	return 0;
}
