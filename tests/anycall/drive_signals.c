/* Signals, seccomp and audit. */
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/netlink.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/user.h>

#include "driver.h"

#define MARK 0x5ecc

static volatile sig_atomic_t handled;

static void on_signal(int signal __attribute__((unused)))
{
	handled++;
}

static void handle(int signal)
{
	check(!sigaction(signal, &(struct sigaction){ .sa_handler = on_signal, .sa_flags = SA_RESTART },
			 NULL));
}

static void signal_once_started(int signal)
{
	pid_t parent = getpid();

	if (!fork()) {
		await_start();
		_exit(kill(parent, signal));
	}
}

static void handler_waits_for_the_end(void)
{
	struct probe probe;
	int ends[2];
	char byte;

	handle(SIGUSR1);
	check(!pipe(ends));
	equal(holding(CALL_MAPPED, SYS_getpid).results[1], false);
	*shared = 0;
	signal_once_started(SIGUSR1);
	probe = holding(CALL_MAPPED, SYS_read, ends[0], (long)&byte, 1);
	check(probe.results[0] == -EINTR && probe.results[1] && probe.results[2] == getppid());
	equal(handled, 1);

	signal_once_started(SIGUSR1);
	equal(holding(CALL_MAPPED, SYS_nanosleep, (long)&(struct timespec){ 999, 0 }).results[0], -EINTR);
	signal_once_started(SIGUSR1);
	holding(AWAIT_SIGNAL, 0);
	equal(handled, 3);
}

static void temporary_mask(void)
{
	sigset_t none, blocked;
	struct probe probe;

	handle(SIGUSR1);
	sigemptyset(&none);
	blocked = none;
	sigaddset(&blocked, SIGUSR1);
	check(!sigprocmask(SIG_SETMASK, &blocked, NULL) && !raise(SIGUSR1));
	probe = holding(CALL_MAPPED, SYS_ppoll, 0, 0, 0, (long)&none, 8);
	check(probe.results[0] == -EINTR && probe.results[2] == -EINTR);
	equal(handled, 1);
	check(!sigprocmask(SIG_SETMASK, NULL, &blocked) && sigismember(&blocked, SIGUSR1));
}

static void *sleep_on(void *unused)
{
	for (;;)
		pause();
	return unused;
}

/* No action of the program's ends, and none looks for signals. */
static void fatal_signals(void)
{
	const struct { long action, call; } ways[] = {
		{ SPIN, 0 }, { SPIN_CALLING, SYS_getppid }, { SPIN_CALLING, SYS_pause },
	};
	const int signals[] = { SIGKILL, SIGTERM, SIGABRT };

	check(!setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 }));
	for (size_t i = 0; i < 2 * COUNT(ways) * COUNT(signals); i++) {
		int signal = signals[i / 2 % COUNT(signals)];
		size_t way = i / 2 / COUNT(signals);
		pid_t child = fork();
		pthread_t thread;

		if (!child) {
			/* With a second thread, the ioctl holds a reference of its own. */
			check(i % 2 || !pthread_create(&thread, NULL, sleep_on, NULL));
			holding(ways[way].action, ways[way].call);
			_exit(1);
		}
		await_start();
		kill(child, signal);
		equal(WTERMSIG(wait_for(child)), signal);
	}
}

/* The run has ended for good by the time that the tracer sees the signal. */
static void tracer_suppresses_fatal_signal(void)
{
	struct probe probe = { .action = CALL_MAPPED, .memory = (void *)shared,
			       .call = CALL_OF(SYS_pause) };
	pid_t child = fork();

	if (!child) {
		check(!ptrace(PTRACE_TRACEME));
		check(anycall_run(program, &probe, sizeof(probe), NULL) && errno == EINTR);
		check(probe.results[0] == -EINTR && probe.results[2] == -EINTR);
		equal(inner(SYS_getpid), getpid());
		_exit(0);
	}
	await_start();
	kill(child, SIGTERM);
	equal(WSTOPSIG(wait_for(child)), SIGTERM);
	check(!ptrace(PTRACE_CONT, child, 0, 0));
	equal(wait_for(child), 0);
}

/* Gives the verdict to a getpid whose sixth argument is MARK. */
static void filter(uint32_t verdict)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getpid, 0, 3),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[5])),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, MARK, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, verdict),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog whole = { COUNT(code), code };

	check(!syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &whole));
}

static struct probe marked(void)
{
	return holding(CALL_MAPPED, SYS_getpid, 0, 0, 0, 0, 0, MARK);
}

static void *call_marked(void *unused)
{
	marked();
	_exit(1);
	return unused;
}

static void seccomp_verdicts(void)
{
	pthread_t thread;
	pid_t child;

	check(!setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 }));
	filter(SECCOMP_RET_ERRNO | EDOM);
	equal(marked().results[0], -EDOM);
	equal(inner(SYS_getpid), getpid());

	filter(SECCOMP_RET_TRAP);
	handle(SIGSYS);
	equal(marked().results[0], -ENOSYS);
	equal(handled, 1);

	filter(SECCOMP_RET_KILL_THREAD);
	check(!pthread_create(&thread, NULL, call_marked, NULL) && !pthread_join(thread, NULL));
	while (figure("/proc/self/status", "Threads:") > 1)
		usleep(1000);
	equal(figure("/proc/self/status", "VmLck:"), 0);

	filter(SECCOMP_RET_KILL_PROCESS);
	child = fork();
	if (!child)
		call_marked(NULL);
	equal(WTERMSIG(wait_for(child)), SIGSYS);
}

static void *filter_once_started(void *unused)
{
	await_start();
	filter(SECCOMP_RET_KILL_PROCESS);
	return unused;
}

static void seccomp_from_another_thread(void)
{
	pid_t child = fork();
	pthread_t thread;

	if (!child) {
		check(!setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 }));
		check(!pthread_create(&thread, NULL, filter_once_started, NULL));
		holding(SPIN_CALLING, SYS_getpid, 0, 0, 0, 0, 0, MARK);
		_exit(1);
	}
	equal(WTERMSIG(wait_for(child)), SIGSYS);
}

static void seccomp_tracer_changes_the_call(void)
{
	const long replacements[] = { SYS_getppid, SYS_fork };
	pid_t child = fork();

	if (!child) {
		check(!ptrace(PTRACE_TRACEME) && !raise(SIGSTOP));
		filter(SECCOMP_RET_TRACE);
		equal(marked().results[0], getppid());
		equal(marked().results[0], -EOPNOTSUPP);
		_exit(0);
	}
	wait_for(child);
	check(!ptrace(PTRACE_SETOPTIONS, child, 0, PTRACE_O_TRACESECCOMP));
	for (size_t i = 0; i < COUNT(replacements); i++) {
		check(!ptrace(PTRACE_CONT, child, 0, 0));
		equal(wait_for(child) >> 16, PTRACE_EVENT_SECCOMP);
		check(!ptrace(PTRACE_POKEUSER, child, offsetof(struct user_regs_struct, orig_rax),
			      replacements[i]));
	}
	check(!ptrace(PTRACE_CONT, child, 0, 0));
	equal(wait_for(child), 0);
}

static struct {
	struct nlmsghdr header;
	char text[9000];
} message;

static void tell_audit(int netlink, int type, const void *data, size_t length)
{
	message.header = (struct nlmsghdr){ NLMSG_LENGTH(length), type, NLM_F_REQUEST, 0, 0 };
	memcpy(message.text, data, length);
	check(send(netlink, &message, message.header.nlmsg_len, 0) > 0);
}

static void expect_record(int netlink, const char *text)
{
	do {
		ssize_t length = recv(netlink, &message, sizeof(message) - 1, 0);

		check(length > 0 && message.header.nlmsg_type != NLMSG_ERROR);
		((char *)&message)[length] = 0;
	} while (!strstr(message.text, text));
}

static void audit_records(void)
{
	struct audit_rule_data rule = { .flags = AUDIT_FILTER_EXIT, .action = AUDIT_ALWAYS };
	struct audit_status status = { .mask = AUDIT_STATUS_ENABLED | AUDIT_STATUS_PID,
				       .enabled = 1, .pid = getpid() };
	int netlink = socket(AF_NETLINK, SOCK_RAW, NETLINK_AUDIT);
	pid_t child;

	check(!setsockopt(netlink, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){ .tv_sec = 60 },
			  sizeof(struct timeval)));
	rule.mask[AUDIT_WORD(SYS_ioctl)] |= AUDIT_BIT(SYS_ioctl);
	rule.mask[AUDIT_WORD(SYS_getpriority)] |= AUDIT_BIT(SYS_getpriority);
	rule.mask[AUDIT_WORD(SYS_mkdir)] |= AUDIT_BIT(SYS_mkdir);
	tell_audit(netlink, AUDIT_SET, &status, sizeof(status));
	tell_audit(netlink, AUDIT_ADD_RULE, &rule, sizeof(rule));
	/* Only tasks that start from now on are audited. */
	child = fork();
	if (!child) {
		run((struct probe){ .action = CALL_TWO, .call = CALL_OF(SYS_getpriority, 9, 8, 7, 6),
				    .second = CALL_OF(SYS_mkdir, (long)"audited") });
		_exit(0);
	}
	expect_record(netlink, " syscall=16 success=yes exit=0 ");
	expect_record(netlink, " syscall=140 success=no exit=-22 a0=9 a1=8 a2=7 a3=6 ");
	expect_record(netlink, " syscall=83 success=yes exit=0 ");
	expect_record(netlink, " name=\"audited\" ");
	equal(wait_for(child), 0);
	tell_audit(netlink, AUDIT_DEL_RULE, &rule, sizeof(rule));
	status.enabled = status.pid = 0;
	tell_audit(netlink, AUDIT_SET, &status, sizeof(status));
}

int main(int argc __attribute__((unused)), char **argv)
{
	const struct check checks[] = {
		CHECK(handler_waits_for_the_end),
		CHECK(temporary_mask),
		CHECK(fatal_signals),
		CHECK(tracer_suppresses_fatal_signal),
		CHECK(seccomp_verdicts),
		CHECK(seccomp_from_another_thread),
		CHECK(seccomp_tracer_changes_the_call),
		CHECK(audit_records),
	};

	return run_checks(checks, COUNT(checks), argv + 1);
}
