/* The cases for what a safe call does. */
#include <poll.h>

#include "filter.h"
#include "suite.h"

CASE(arguments_and_results)
{
	check(CALL(nothing) == 0);
	check(CALL(combine, 1, 10, 100, 1000) == 7531);
	check(CALL(combine, INT64_MIN, 0, 0, 1L << 40) == INT64_MIN + (7L << 40));
	check(CALL(combine, -1) == -1);
}

CASE(pointers_in_its_data)
{
	check(CALL(initial, 0) == 'z' && CALL(initial, 1) == 'o' && CALL(initial, 3) == -ERANGE);
}

CASE(rings)
{
	long cr0 = INVOKE(entry_of("ring0", "control_register"));

	/* Protection and paging are on. */
	check(cr0 > 0 && (cr0 & 0x80000001) == 0x80000001);
	check(INVOKE(entry_of("ring0", "hidden_privilege")) == cr0);
	check(INVOKE(entry_of("peer", "combine"), 1, 1, 1, 1) == 16);
	/* Only the processor can keep rings 1 and 2 from what the loader does not see. */
	check(CALL(hidden_privilege) == (way == NATIVE ? -ENOTRECOVERABLE : cr0));
	check(INVOKE(entry_of("peer", "hidden_privilege")) == (way == NATIVE ? -ENOTRECOVERABLE : cr0));
	check(CALL(forward, entry_of("ring0", "control_register")) == cr0);
}

enum { COUNTERS = 4, COUNTS = 300 };

static void *count_up(void *cpu)
{
	uint64_t count = ENTRY(count), other = entry_of("peer", "count");

	pin((long)cpu);
	for (int i = 0; i < COUNTS; i++)
		check(INVOKE(count, 2000) % 2 == 0 && INVOKE(other, 0) % 2 == 0);
	return NULL;
}

CASE(threads_and_processes_share_its_data)
{
	long before = CALL(count);
	pid_t child = start_child();
	pthread_t thread = start_thread(count_up, (void *)1);

	count_up(NULL);
	join(thread);
	if (!child)
		_exit(0);
	check(wait_for(child) == 0);
	check(CALL(count) == before + 2 + 2 * COUNTERS * COUNTS);
}

CASE(buffers)
{
	char *pages = map_pages(4, PROT_READ | PROT_WRITE, MAP_PRIVATE), *text = pages + PAGE - 3;
	pid_t child;

	/* Pages that nothing has touched yet. */
	check(CALL(fill, pages + 3 * PAGE) == 0 && pages[3 * PAGE] == 42);
	check(CALL(reverse, pages, MAX_REVERSED) == 0 && CALL(reverse, NULL, 0) == 0);
	strcpy(text, "abcdef");
	check(CALL(reverse, text, 6) == 0 && !strcmp(text, "fedcba"));
	child = start_child();
	if (!child)
		_exit(CALL(reverse, text, 6) || strcmp(text, "abcdef"));
	check(wait_for(child) == 0 && !strcmp(text, "fedcba"));
}

CASE(bad_buffers)
{
	char *pages = map_pages(3, PROT_READ | PROT_WRITE, MAP_PRIVATE);
	const long bad[] = { 0, (long)pages + 2 * PAGE, (long)pages + 2 * PAGE - 4, 1L << 62,
			     INT64_MAX - 3, INT64_MIN, -4, 0xffffffff81000000 };

	check(munmap(pages + 2 * PAGE, PAGE) == 0 && mprotect(pages, PAGE, PROT_READ) == 0);
	for (size_t i = 0; i < COUNT(bad); i++)
		check(CALL(reverse, bad[i], 8) == -EFAULT && CALL(fill, bad[i]) == -EFAULT);
	check(CALL(fill, pages) == -EFAULT && !*pages);
}

static void check_identity(void)
{
	check(CALL(who, WHO_USER) == geteuid() && CALL(who, WHO_GROUP) == getegid());
	check(CALL(who, WHO_PROCESS) == getpid());
}

static void *check_thread_identity(UNUSED void *unused)
{
	check_identity();
	return NULL;
}

CASE(identity)
{
	pid_t child;

	check_identity();
	join(start_thread(check_thread_identity, NULL));
	check(CALL(member, GRANTED) && !CALL(member, 77));
	check(seteuid(0) == 0 && setgroups(1, &(gid_t){ 77 }) == 0);
	become(STRANGER, GRANTED_GROUP);
	check_identity();
	check(CALL(member, 77) && !CALL(member, GRANTED));
	child = start_child();
	check_identity();
	check(!child || wait_for(child) == 0);
}

CASE(grants)
{
	uint64_t nothing = ENTRY(nothing), private, unused;

	check(safecall_find(&gate, "private", "nothing", &unused) == -EACCES);
	check(safecall_find(&gate, "absent", "nothing", &unused) == -ENOENT);
	check(safecall_find(&gate, "subject", "absent", &unused) == -ENOSYS);
	become(0, 0);
	private = entry_of("private", "nothing");
	check(INVOKE(private) == 0 && INVOKE(nothing) == 0);
	/* What a process could do as one user, it cannot as the next. */
	become(GRANTED, GRANTED);
	check(INVOKE(private) == -EACCES && INVOKE(nothing) == 0 && CALL(forward, private) == -EACCES);
	become(STRANGER, STRANGER);
	check(INVOKE(nothing) == -EACCES);
	become(STRANGER, GRANTED_GROUP);
	check(INVOKE(nothing) == 0);
}

/* The new program is the suite again, which checks its identity and ends. */
CASE(exec)
{
	check_identity();
	execl("/proc/self/exe", "conformance", program_way, "--executed", NULL);
	check(!"reached");
}

CASE(nested_calls)
{
	uint64_t own = ENTRY(nest), peer = entry_of("peer", "nest"), found = 0;

	check(CALL(look_up, &found) == 0 && found == entry_of("peer", "combine"));
	/* The first of each may go another way than the rest. */
	for (int round = 0; round < 2; round++) {
		check(CALL(forward, found, 1, 10) == 43);
		check(INVOKE(own, peer, own, UP_SAFE_MAX_DEPTH - 1) == UP_SAFE_MAX_DEPTH);
		check(CALL(forward, entry_of("peer", "who"), WHO_USER) == GRANTED);
		check(CALL(forward, entry_of("peer", "stained"), 1, true) == -ENOTRECOVERABLE);
	}
}

CASE(system_calls)
{
	char got[3] = "", *page = map_pages(1, PROT_READ | PROT_WRITE, MAP_PRIVATE);
	int ends[2], file = memfd_create("file", 0);
	off_t from = 1, to = 5;

	check(SYSTEM_CALL(SYS_getppid) == getppid());
	check(SYSTEM_CALL(SYS_pipe2, (long)ends) == 0);
	check(SYSTEM_CALL(SYS_write, ends[1], (long)"ab", 2) == 2);
	check(SYSTEM_CALL(SYS_ioctl, ends[0], FIONREAD, (long)page) == 0 && *page == 2);
	check(read(ends[0], got, 2) == 2 && !strcmp(got, "ab"));
	/* All six arguments. */
	check(write(file, "xyz", 3) == 3);
	check(SYSTEM_CALL(SYS_copy_file_range, file, (long)&from, file, (long)&to, 2, 1) == -EINVAL);
	check(SYSTEM_CALL(SYS_copy_file_range, file, (long)&from, file, (long)&to, 2, 0) == 2 && to == 7);
	check(SYSTEM_CALL(SYS_poll, 0, 0, 5) == 0);
	/* With the caller's rights, and none that would pull the thread from under the call. */
	check(SYSTEM_CALL(SYS_open, (long)"/dev/underpass", O_RDWR) == -EACCES);
	check(SYSTEM_CALL(SYS_fork) == -ENOSYS && SYSTEM_CALL(SYS_exit) == -ENOSYS);
	check(SYSTEM_CALL(-1) == -ENOSYS && SYSTEM_CALL(SYS_ioctl, gate.fd, UP_IOC_SAFE_CALL) == -ENOSYS);
}

static volatile long handled, handled_at, passed_before_handler;

static void note_signal(UNUSED int number, UNUSED siginfo_t *info, void *context)
{
	handled++;
	handled_at = registers(context)[REG_RIP];
	passed_before_handler = safecall_gate(gate.fd, ENTRY(passed), 0, 0, 0, 0);
}

CASE(a_signal_waits_for_the_return)
{
	/* Among them are the numbers by which a system call asks to be restarted. */
	const long results[] = { 7, -EINTR, -512, -513, -514, -515, -516 };

	handle(SIGUSR1, note_signal, SA_RESTART);
	for (size_t i = 0; i < COUNT(results); i++) {
		long before = CALL(passed);

		check(CALL(call_then_return, SYS_kill, getpid(), SIGUSR1, results[i]) == results[i]);
		check(handled == (long)i + 1 && handled_at > 0);
		check(passed_before_handler == before + 1 && CALL(passed) == before + 1);
	}
}

CASE(a_signal_ends_a_wait)
{
	sigset_t none, one;

	handle(SIGALRM, note_signal, SA_RESTART);
	every_ms(ITIMER_REAL, 200);
	check(SYSTEM_CALL(SYS_pause) == -EINTR && handled);
	every_ms(ITIMER_REAL, 0);

	/* A mask that was only for the wait does not outlast it. */
	sigemptyset(&none);
	sigemptyset(&one);
	sigaddset(&one, SIGALRM);
	check(sigprocmask(SIG_SETMASK, &one, NULL) == 0 && raise(SIGALRM) == 0);
	check(SYSTEM_CALL(SYS_rt_sigsuspend, (long)&none, 8) == -EINTR);
	check(sigprocmask(SIG_SETMASK, NULL, &one) == 0 && sigismember(&one, SIGALRM));
}

CASE(a_killed_caller_finishes_its_call)
{
	struct handshake *handshake = shared_page();
	long before = CALL(passed);
	pid_t child = start_lingering(handshake, "subject");

	check(kill(child, SIGSTOP) == 0 && kill(child, SIGKILL) == 0);
	for (int i = 0; i < 20; i++)
		check(CALL(count) % 2 == 0 && usleep(1000) == 0);
	check(waitpid(child, NULL, WNOHANG | WUNTRACED) == 0);
	handshake->finish = true;
	check(wait_for(child) == SIGKILL && CALL(passed) == before + 1 && CALL(count) % 2 == 0);
}

CASE(nothing_that_can_stall_runs_under_a_lock)
{
	check(CALL(stall_locked, &(long){ 0 }, ENTRY(nothing)) == 3);
}

static void *call_marked(UNUSED void *unused)
{
	filter_marked(SECCOMP_RET_KILL_THREAD, 0);
	INVOKE(entry_of("filtered", "system_call"), SYS_getppid, ((long[6]){ MARK }));
	check(!"reached");
	return NULL;
}

/* The script then sees that the dead thread does not keep "filtered" in memory. */
CASE(seccomp_judges_its_system_calls)
{
	join(start_thread(call_marked, NULL));
	check(CALL(nothing) == 0);
	filter_marked(SECCOMP_RET_ERRNO | EXDEV, 0);
	check(SYSTEM_CALL(SYS_getppid, MARK) == -EXDEV && SYSTEM_CALL(SYS_getppid) == getppid());
}

static volatile int trapped_number;

static void note_trap(UNUSED int number, siginfo_t *info, UNUSED void *context)
{
	trapped_number = info->si_syscall;
}

CASE(a_trapped_system_call_fails)
{
	handle(SIGSYS, note_trap, 0);
	filter_marked(SECCOMP_RET_TRAP, 0);
	check(SYSTEM_CALL(SYS_getppid, MARK) == -ENOSYS && trapped_number == SYS_getppid);
}

/* The function yields in each round, so it asks for more calls after the one that is fatal. */
CASE(a_condemned_caller_finishes_its_call)
{
	struct sock_filter filter[] = {
		LOAD(nr), UNLESS_EQUAL_SKIP(SYS_sched_yield, 1), RETURN(SECCOMP_RET_KILL_PROCESS),
		RETURN(SECCOMP_RET_ALLOW),
	};
	struct handshake *handshake = shared_page();
	long passed = CALL(passed), total = CALL(count);
	pid_t child = start_child();

	if (!child) {
		/* On a CPU of its own, since it can no longer yield. */
		pin(1);
		install_filter(filter, COUNT(filter), 0);
		CALL(linger, handshake);
		_exit(1);
	}
	pin(0);
	/* Each round adds 2 to the total, and so does each look at it. */
	while (CALL(count) < (total += 2) + 6)
		check(usleep(1000) == 0 && waitpid(child, NULL, WNOHANG) == 0);
	handshake->finish = true;
	check(WTERMSIG(wait_for(child)) == SIGSYS && CALL(passed) == passed + 1);
}

CASE(unloading)
{
	struct handshake *handshake = shared_page();
	uint64_t nothing = entry_of("doomed", "nothing"), unused;
	pid_t child = start_lingering(handshake, "doomed");

	check(INVOKE(nothing) == 0);
	unload("doomed");
	check(INVOKE(nothing) == -ENOENT && CALL(forward, nothing) == -ENOENT);
	check(safecall_find(&gate, "doomed", "nothing", &unused) == -ENOENT);
	handshake->finish = true;
	check(wait_for(child) == 0);
}
