/* Makes a tree in the working directory: tree odd | deep LEVELS | wide FILES | bushy FOLDERS FILES */
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define must(call) ((call) < 0 ? err(1, "%s", #call) : (void)0)

static void file(const char *name, const char *text, off_t size)
{
	int fd = creat(name, 0644);

	must(fd);
	must(write(fd, text, strlen(text)));
	if (size)
		must(ftruncate(fd, size));
	close(fd);
}

static void enter(const char *name)
{
	must(mkdir(name, 0755));
	must(chdir(name));
}

static void odd(void)
{
	static char large[50000], longest[256];

	enter("a");
	file("script", "#!/bin/sh\n", 0);
	file("short", "#!", 0);
	file("empty", "", 0);
	file("sparse", "#!/bin/sh", 5L << 32);
	file("large", memset(large, 'x', sizeof(large) - 1), 0);
	file("new\nline", "#!/bin/sh", 1025);
	file("\xff\xfe", "#!/bin/sh", 10138);
	file("...", "#!/bin/sH", 0);
	file(memset(longest, 'n', sizeof(longest) - 1), "#!/bin/sh", 0);
	must(symlink("loop", "loop"));
	must(symlink("..", "up"));
	must(symlink("script", "pointer"));
	must(mkfifo("fifo", 0644));
	enter("b");
	must(link("../large", "twin"));
	file(".hidden", "#!/bin/sh", 0);
	enter("c");
	file("private", "#!/bin/sh", 0);
	must(chmod("private", 0));
	must(chdir("../../.."));

	enter("other");
	must(link("../a/large", "triplet"));
	must(mkdir("mount", 0755));
	must(mkdir("it's shut", 0));
	must(mkdir("shut\n\xff\033", 0));
	must(mkdir("names only", 0755));
	file("names only/file", "#!/bin/sh", 0);
	must(mkdir("names only/folder", 0755));
	must(chmod("names only", 0444));
}

static void fill(long files, const char *text)
{
	char name[32];

	while (files--) {
		snprintf(name, sizeof(name), "file-%ld", files);
		if (text)
			file(name, files % 10 ? "" : text, 0);
		else
			must(mknod(name, S_IFREG | 0644, 0));
	}
}

/* Some levels have more entries than the walk reads at once, on both sides of the way down. */
static void deep(long levels)
{
	for (long level = 0; level < levels; level++) {
		if (level % 1000 == 3)
			fill(300, "#!/bin/sh");
		must(mkdir("d", 0755));
		for (int i = 0; i < (level % 1000 == 3 ? 300 : level % 7 == 0); i++) {
			char name[32];

			snprintf(name, sizeof(name), "side-%d", i);
			must(mkdir(name, 0755));
		}
		must(chdir("d"));
	}
	file("bottom", "#!/bin/sh", 0);
}

int main(int argc, char **argv)
{
	if (argc == 2 && !strcmp(argv[1], "odd")) {
		odd();
	} else if (argc == 3 && !strcmp(argv[1], "deep")) {
		deep(atol(argv[2]));
	} else if (argc == 3 && !strcmp(argv[1], "wide")) {
		fill(atol(argv[2]), NULL);
		file("match", "#!/bin/sh", 0);
	} else if (argc == 4 && !strcmp(argv[1], "bushy")) {
		for (long folder = atol(argv[2]); folder--;) {
			char name[32];

			snprintf(name, sizeof(name), "folder-%ld", folder);
			enter(name);
			fill(atol(argv[3]), "#!/bin/sh");
			must(chdir(".."));
		}
	} else {
		errx(2, "no such tree");
	}
}
