/*
 * Makes more different calls than the module has shortcuts for, each from its own site. Then a
 * filter refuses every third by its number alone, and always allows the others.
 */
#include "filter.h"

/* All of them fail, or only read, when each argument is -1. */
#define EACH_CALL(each)                                                                            \
	each(read) each(write) each(open) each(close) each(stat) each(fstat) each(lstat)           \
	each(lseek) each(pread64) each(pwrite64) each(readv) each(writev) each(access) each(pipe)  \
	each(dup) each(socket) each(connect) each(accept) each(sendto) each(recvfrom)              \
	each(shutdown) each(bind) each(listen) each(getsockname) each(getpeername)                 \
	each(setsockopt) each(getsockopt) each(uname) each(fcntl) each(flock) each(fsync)          \
	each(fdatasync) each(truncate) each(ftruncate) each(getdents) each(getcwd) each(chdir)     \
	each(fchdir) each(rename) each(mkdir) each(rmdir) each(creat) each(link) each(unlink)      \
	each(symlink) each(readlink) each(chmod) each(fchmod) each(chown) each(fchown)             \
	each(getrusage) each(sysinfo) each(getuid) each(getgid) each(geteuid) each(getegid)        \
	each(statfs) each(fstatfs) each(getdents64) each(clock_gettime) each(clock_getres)         \
	each(epoll_ctl) each(openat) each(mkdirat) each(unlinkat) each(readlinkat) each(fchmodat)  \
	each(faccessat) each(accept4) each(dup3) each(pipe2) each(syncfs)

#define NUMBER(name) SYS_##name,
#define MAKE(name) hash = mix(hash, call_with_ones(SYS_##name));

INLINE long call_with_ones(long number)
{
	register long fourth asm("r10") = -1, fifth asm("r8") = -1, sixth asm("r9") = -1;

	asm volatile("syscall"
		     : "+a"(number)
		     : "D"(-1L), "S"(-1L), "d"(-1L), "r"(fourth), "r"(fifth), "r"(sixth)
		     : "rcx", "r11", "memory");
	return number;
}

static ONE_COPY void make_all(void)
{
	uint64_t hash = 0;

	for (int round = 0; round < 50; round++) {
		EACH_CALL(MAKE)
	}
	printf("%#lx\n", hash);
}

int main(void)
{
	static const int numbers[] = { EACH_CALL(NUMBER) };
	struct sock_filter filter[2 * COUNT(numbers)] = { LOAD(nr) };
	size_t length = 1;

	make_all();
	for (size_t i = 2; i < COUNT(numbers); i += 3) {
		filter[length++] = (struct sock_filter)UNLESS_EQUAL_SKIP(numbers[i], 1);
		filter[length++] = (struct sock_filter)RETURN(SECCOMP_RET_ERRNO | EDOM);
	}
	filter[length++] = (struct sock_filter)RETURN(SECCOMP_RET_ALLOW);
	install_filter(filter, length, 0);
	make_all();
}
