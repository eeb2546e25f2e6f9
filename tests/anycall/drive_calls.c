/* Inner calls, copies, mappings and the device's requests. */
#include <bpf/bpf.h>
#include <grp.h>
#include <linux/io_uring.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <underpass.h>

#include "driver.h"

#define NOBODY 65534
#define KERNEL_ADDRESS 0xffffffff81000000

static void become_nobody(void)
{
	check(!setgroups(0, NULL) && !setgid(NOBODY) && !setuid(NOBODY));
}

static int open_bound(void)
{
	struct up_anycall_program wanted = { .name = { "probe" } };
	int fd = open("/dev/underpass-anycall", O_RDONLY);

	equal(ioctl(fd, UP_IOC_ANYCALL_BIND, &wanted), 0);
	return fd;
}

static void results(void)
{
	int from = memfd_create("from", 0), to = memfd_create("to", 0);
	char text[8] = "";
	long offset = 2;

	equal(inner(SYS_getpid), getpid());
	equal(inner(SYS_close, 999), -EBADF);
	equal(inner(SYS_write, from, (long)"abcdefg", 7), 7);
	/* The fifth argument is the length, and the sixth must be zero. */
	equal(inner(SYS_copy_file_range, from, (long)&offset, to, 0, 3, 1), -EINVAL);
	equal(inner(SYS_copy_file_range, from, (long)&offset, to, 0, 3, 0), 3);
	check(pread(to, text, 7, 0) == 3 && !strcmp(text, "cde") && offset == 5);
	equal(run((struct probe){ .action = COUNT_ON_STACK }).results[0], getpid());
}

static void refusals(void)
{
	const long refused[] = { SYS_clone, SYS_clone3, SYS_fork, SYS_vfork, SYS_execve, SYS_exit,
				 SYS_exit_group, SYS_rt_sigreturn, SYS_restart_syscall, SYS_mmap,
				 SYS_munmap, SYS_prctl, SYS_seccomp, SYS_ptrace, SYS_bpf };
	const long unknown[] = { -1, 400, 100000, 0x40000000 | SYS_getpid, 1L << 32 | SYS_getpid };
	int ends[2], waiting = -1;

	for (size_t i = 0; i < COUNT(refused); i++)
		equal(inner(refused[i]), -EOPNOTSUPP);
	for (size_t i = 0; i < COUNT(unknown); i++)
		equal(inner(unknown[i]), -ENOSYS);
	equal(inner(SYS_ioctl, open_bound(), UP_IOC_ANYCALL_RUN), -EOPNOTSUPP);
	equal(inner(SYS_ioctl, open_bound(), 1L << 32 | UP_IOC_ANYCALL_RUN), -EOPNOTSUPP);
	check(!pipe(ends));
	equal(inner(SYS_ioctl, ends[0], FIONREAD, (long)&waiting), 0);
	equal(waiting, 0);
}

static void bad_pointers(void)
{
	char *pages = mmap(NULL, 4 * 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	char *hole = pages + 3 * 4096, text[64] = "too long";
	const long bad[] = { 0, (long)hole, KERNEL_ADDRESS, -1, 1L << 60 };
	struct probe probe;

	check(!mprotect(hole, 4096, PROT_NONE));
	for (size_t i = 0; i < COUNT(bad); i++) {
		probe = run((struct probe){ .action = COPY, .memory = (void *)bad[i] });
		for (size_t kind = 0; kind < COUNT(probe.results); kind++)
			equal(probe.results[kind], EFAULT);
		probe = run((struct probe){ .action = MAP, .memory = (void *)bad[i] });
		check(probe.results[0] == EFAULT && probe.results[1] == EFAULT);
		equal(inner(SYS_stat, bad[i], (long)text), -EFAULT);
		check(anycall_run(program, (void *)bad[i], sizeof(probe), NULL) && errno == EFAULT);
	}
	probe = run((struct probe){ .action = COPY, .memory = pages });
	check(!memcmp(probe.results, (long[]){ 0, 0, 0, 0, EFAULT, EFAULT }, sizeof(probe.results)));
	probe = run((struct probe){ .action = MAP, .memory = pages });
	check(probe.results[0] == EFAULT && probe.results[1] == 0);
	/* Only its last page is bad. */
	equal(run((struct probe){ .action = MAP, .memory = pages + 4096 }).results[1], EFAULT);

	probe = run((struct probe){ .action = COPY, .memory = text });
	check(!memcmp(probe.results, (long[]){ 0, 0, ENAMETOOLONG, 0, 0, 0 }, sizeof(probe.results)));
	check(!strcmp(text, "a literal of more than 32 bytes in all"));
	equal(figure("/proc/self/status", "VmLck:"), 0);
}

static void mappings(void)
{
	static _Alignas(4096) char memory[4 * 4096];
	struct probe wanted = { .action = MAP, .memory = memory + 4000 };
	char status[4096] = "";
	int fd = open("/proc/self/status", O_RDONLY);

	memory[4000 + MAPPED_BYTES - 1] = 41;
	equal(run(wanted).results[2], 42);
	equal(memory[4000 + MAPPED_BYTES - 1], 42);
	holding(CALL_MAPPED, SYS_read, fd, (long)status, sizeof(status) - 1);
	equal(atol(strstr(status, "VmLck:") + 6), 12);
	equal(figure("/proc/self/status", "VmLck:"), 0);

	check(!setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ 3 * 4096, 3 * 4096 }));
	become_nobody();
	equal(run(wanted).results[0], ENOMEM);
	wanted.memory = memory;
	equal(run(wanted).results[0], 0);
}

static char *map_file(int fd, int sharing)
{
	char *start;

	check(fd >= 0 && pwrite(fd, "\51", 1, MAPPED_BYTES - 1) == 1);
	start = mmap(NULL, MAPPED_BYTES, PROT_READ | PROT_WRITE, sharing, fd, 0);
	check(start != MAP_FAILED);
	return start;
}

/* The working folder is on a disk, whose file system could not track writes through a pin. */
static void disk_file(void)
{
	int fd = open("file", O_RDWR | O_CREAT, 0600);
	char *on_disk = map_file(fd, MAP_SHARED), *copied = map_file(fd, MAP_PRIVATE);
	char *in_memory = map_file(memfd_create("file", 0), MAP_SHARED);
	struct probe refused = run((struct probe){ .action = MAP, .memory = on_disk });

	equal(refused.results[0], EFAULT);
	equal(refused.results[1], 0);
	equal(refused.results[2], 41);
	equal(run((struct probe){ .action = MAP, .memory = copied }).results[2], 42);
	equal(run((struct probe){ .action = MAP, .memory = in_memory }).results[2], 42);

	/* Only the last page is the disk's, so the pins before it have to be undone. */
	check(mmap(in_memory + 2 * 4096, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd,
		   2 * 4096) != MAP_FAILED);
	equal(run((struct probe){ .action = MAP, .memory = in_memory }).results[0], EFAULT);
	equal(on_disk[MAPPED_BYTES - 1], 41);
}

/* On Linux 6.1 a file's last close is left to task work. */
static void close_takes_effect(void)
{
	struct probe probe = { .action = CALL_TWO };
	struct up_anycall_run request = { (long)&probe, 0, sizeof(probe), -1 };
	int ends[2], fd = open_bound();
	char byte;

	check(!pipe2(ends, O_NONBLOCK));
	probe.call = CALL_OF(SYS_close, ends[1]);
	probe.second = CALL_OF(SYS_read, ends[0], (long)&byte, 1);
	equal(run(probe).results[1], 0);

	probe.call = CALL_OF(SYS_close, fd);
	probe.second = CALL_OF(SYS_getpid);
	equal(ioctl(fd, UP_IOC_ANYCALL_RUN, &request), 0);
	check(probe.results[0] == 0 && probe.results[1] == getpid());
}

/* The end of an io_uring timeout interrupts a sleep as a signal would, but natively goes unseen. */
static void task_work_restarts(void)
{
	struct io_uring_params parameters = { 0 };
	int ring = syscall(SYS_io_uring_setup, 1, &parameters);
	struct timespec soon = { .tv_nsec = 100e6 }, later = { .tv_nsec = 400e6 };
	struct probe probe = { .action = CALL_TWO };
	struct io_uring_sqe *entry;
	char *rings;

	if (ring < 0 && errno == ENOSYS)
		_exit(puts("no io_uring") < 0 || fflush(stdout));
	rings = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQ_RING);
	entry = mmap(NULL, sizeof(*entry), PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQES);
	check(rings != MAP_FAILED && entry != MAP_FAILED);
	*entry = (struct io_uring_sqe){ .opcode = IORING_OP_TIMEOUT, .addr = (long)&soon, .len = 1 };
	++*(unsigned int *)(rings + parameters.sq_off.tail);
	probe.call = CALL_OF(SYS_io_uring_enter, ring, 1);
	probe.second = CALL_OF(SYS_nanosleep, (long)&later);
	probe = run(probe);
	check(probe.results[0] == 1 && probe.results[1] == 0);
	equal(*(unsigned int *)(rings + parameters.cq_off.tail), 1);
}

static void registers_survive(void)
{
	struct probe probe = { .action = CALL, .call = CALL_OF(SYS_getpid, 1, 2, 3, 4, 5, 6) };
	struct up_anycall_run request = { (long)&probe, 0, sizeof(probe), -1 };
	long fd = open_bound(), ax = SYS_ioctl, di = fd, si = UP_IOC_ANYCALL_RUN, dx = (long)&request;
	register long r10 asm("r10") = 10, r8 asm("r8") = 8, r9 asm("r9") = 9;

	asm volatile("syscall"
		     : "+a"(ax), "+D"(di), "+S"(si), "+d"(dx), "+r"(r10), "+r"(r8), "+r"(r9)
		     :
		     : "rcx", "r11", "memory");
	check(r10 == 10 && r8 == 8 && r9 == 9);
	check(ax == 0 && di == fd && si == UP_IOC_ANYCALL_RUN && dx == (long)&request);
}

static void *call_often(void *unused)
{
	for (int i = 0; i < 300; i++) {
		equal(holding(CALL_MAPPED, SYS_gettid).results[0], gettid());
		equal(inner(SYS_sched_yield), 0);
	}
	return unused;
}

static void threads(void)
{
	pthread_t ids[4];

	for (size_t i = 0; i < COUNT(ids); i++)
		check(!pthread_create(&ids[i], NULL, call_often, NULL));
	for (size_t i = 0; i < COUNT(ids); i++)
		pthread_join(ids[i], NULL);
	equal(figure("/proc/self/status", "VmLck:"), 0);
}

/* The descriptor was bound by root. */
static void own_credentials(void)
{
	struct up_anycall_load load = { .program = { .name = { "mine" } } };
	struct up_anycall_program wanted = { .name = { "probe" } };
	int control = open("/dev/underpass", O_RDONLY), fd;

	close(creat("secret", 0600));
	check(inner(SYS_open, (long)"secret", O_RDONLY) >= 0);
	become_nobody();
	equal(inner(SYS_geteuid), NOBODY);
	equal(inner(SYS_open, (long)"secret", O_RDONLY), -EACCES);
	equal(inner(SYS_setuid, 0), -EPERM);
	equal(inner(SYS_kill, getppid(), 0), -EPERM);

	check(!anycall_open("probe") && errno == EACCES);
	check(anycall_unload("probe") && errno == EPERM);
	check(ioctl(control, UP_IOC_ANYCALL_UNLOAD, &wanted.name) && errno == EPERM);
	fd = open("/dev/underpass-anycall", O_RDONLY);
	check(ioctl(fd, UP_IOC_ANYCALL_LOAD, &load) && errno == ENOTTY);
	check(ioctl(fd, UP_IOC_ANYCALL_UNLOAD, &wanted.name) && errno == ENOTTY);
	check(ioctl(fd, UP_IOC_ANYCALL_RUN, &(struct up_anycall_run){ 0 }) && errno == ENOTCONN);
	/* Nor can the capabilities of a namespace of its own help it. */
	check(unshare(CLONE_NEWUSER) == 0 || errno == EPERM);
	check(ioctl(fd, UP_IOC_ANYCALL_BIND, &wanted) && errno == EACCES);
}

static int bpf_descriptor(void)
{
	__u32 id = 0, last = 0;

	while (!bpf_prog_get_next_id(id, &id))
		last = id;
	return bpf_prog_get_fd_by_id(last);
}

static void malformed_requests(void)
{
	const struct up_anycall_load good = { { .name = { "other" } }, bpf_descriptor(), 0, "" };
	int control = open("/dev/underpass", O_RDONLY), fd = open_bound();
	const unsigned long requests[] = { UP_IOC_ANYCALL_STATUS, UP_IOC_ANYCALL_NEXT,
					   UP_IOC_ANYCALL_BIND, UP_IOC_ANYCALL_RUN };
	static char large[UP_ANYCALL_MAX_ARGUMENTS + 1];
	struct up_anycall_load bad[7];

	for (size_t i = 0; i < COUNT(bad); i++)
		bad[i] = good;
	memset(&bad[0].program.name, 'a', sizeof(good.program.name));
	bad[1].program.name.text[0] = '\n';
	bad[2].program.name.text[40] = 'x';
	bad[3].program.grants.user_count = UP_MAX_GRANTS + 1;
	bad[4].program.flags = 2;
	bad[5].replace = 2;
	bad[6].bpf_fd = fd;
	for (size_t i = 0; i < COUNT(bad); i++)
		check(ioctl(control, UP_IOC_ANYCALL_LOAD, &bad[i]) && errno == EINVAL);
	check(ioctl(control, UP_IOC_ANYCALL_LOAD, &good) && errno == EALREADY);
	check(ioctl(control, UP_IOC_ANYCALL_LOAD, NULL) && errno == EFAULT);
	for (size_t i = 0; i < COUNT(requests); i++)
		check(ioctl(fd, requests[i], KERNEL_ADDRESS) && errno == EFAULT);
	check(ioctl(fd, UP_IOC_ANYCALL_BIND, &(struct up_anycall_program){ .name = { "probe" } }) &&
	      errno == EISCONN);
	for (size_t i = 0; i < 4; i++) {
		size_t size = (size_t[]){ 0, sizeof(struct probe) + 8, sizeof(large) - 1,
					  sizeof(large) }[i];

		check(anycall_run(program, large, size, NULL) && errno == EMSGSIZE);
	}
}

/* The kernel's own way to run such a program holds RCU, so there the module does nothing for it. */
static void test_run_makes_no_call(void)
{
	struct probe probe = { .action = CALL, .call = CALL_OF(SYS_mkdir, (long)"made") };
	LIBBPF_OPTS(bpf_test_run_opts, options, .ctx_in = &probe, .ctx_size_in = sizeof(probe));

	equal(bpf_prog_test_run_opts(bpf_descriptor(), &options), 0);
	check(access("made", F_OK));
	run(probe);
	check(!access("made", F_OK));
}

static void *unload_meanwhile(void *ends)
{
	await_start();
	equal(anycall_unload("probe"), 0);
	equal(write(((int *)ends)[1], "x", 1), 1);
	return NULL;
}

static void unload_during_run(void)
{
	struct probe probe = { 0 };
	pthread_t thread;
	int ends[2];
	char byte;

	check(!pipe(ends) && !pthread_create(&thread, NULL, unload_meanwhile, ends));
	equal(holding(CALL_MAPPED, SYS_read, ends[0], (long)&byte, 1).results[2], getppid());
	check(anycall_run(program, &probe, sizeof(probe), NULL) && errno == ESTALE);
	check(!anycall_open("probe") && errno == ENOENT);
}

int main(int argc __attribute__((unused)), char **argv)
{
	const struct check checks[] = {
		CHECK(results),		   CHECK(refusals),
		CHECK(bad_pointers),	   CHECK(mappings),
		CHECK(close_takes_effect), CHECK(task_work_restarts),
		CHECK(registers_survive),  CHECK(threads),
		CHECK(own_credentials),	   CHECK(malformed_requests),
		CHECK(unload_during_run),  CHECK(test_run_makes_no_call),
		CHECK(disk_file),
	};

	return run_checks(checks, COUNT(checks), argv + 1);
}
