/*
 * A small service. For each line on the FIFO NAME.in it does a batch of work, checks the result
 * against that of its start, and answers on the FIFO NAME.out.
 *
 * usage: worker NAME [PID TO TAKE]
 *
 * The lines: "work"; "waste", for a path that no trace can finish; "fork", after which the child
 * serves and the parent waits for it; "name TEXT"; and "quit".
 */
#include <linux/sched.h>

#include "harness.h"

static ONE_COPY uint64_t batch(long wasteful)
{
	uint64_t hash = 0;

	for (int i = 0; i < ROUNDS; i++) {
		hash = mix(hash + i, call(SYS_getuid, 0, 0, 0));
		asm volatile("test %0, %0; jz 1f; xor %%eax, %%eax; cpuid; 1:"
			     : : "r"(wasteful) : "rax", "rbx", "rcx", "rdx");
	}
	return hash;
}

static FILE *open_fifo(const char *name, const char *suffix, const char *mode)
{
	char *path;
	FILE *fifo;

	check(asprintf(&path, "%s.%s", name, suffix) > 0);
	fifo = fdopen(open(path, O_RDWR), mode);
	check(fifo);
	return fifo;
}

static void go_on_in_child(pid_t child)
{
	check(child >= 0);
	if (child)
		_exit(wait_for(child) != 0);
}

int main(int argc, char **argv)
{
	FILE *in = open_fifo(argv[1], "in", "r"), *out = open_fifo(argv[1], "out", "w");
	uint64_t expected = batch(0);
	char line[64];

	if (argc > 2) {
		pid_t wanted = atoi(argv[2]);
		struct clone_args args = {
			.exit_signal = SIGCHLD,
			.set_tid = (uint64_t)&wanted,
			.set_tid_size = 1,
		};

		go_on_in_child(syscall(SYS_clone3, &args, sizeof(args)));
	}
	while (fgets(line, sizeof(line), in) && strcmp(line, "quit\n")) {
		if (!strcmp(line, "fork\n"))
			go_on_in_child(fork());
		else if (!strncmp(line, "name ", 5))
			check(prctl(PR_SET_NAME, line + 5) == 0);
		else
			check(batch(!strcmp(line, "waste\n")) == expected);
		check(fprintf(out, "%d\n", getpid()) > 0 && fflush(out) == 0);
	}
}
