/*
 * Attaches, watches and switches off by speaking to the module directly.
 *
 * usage: protocol attach|watch|off|churn
 */
#include <linux/sched.h>
#include <poll.h>
#include <sys/pidfd.h>
#include <sys/stat.h>

#include "../guards/session.h"

#define CGROUPS "/sys/fs/cgroup"
#define THREADS 3
#define CHURN_ROUNDS 60

/* It asks nothing and never rests, so it needs no supervisor and sees every call. */
static int open_session(void)
{
	struct up_config config = usual_config;
	int fd = open_device();

	config.flags = 0;
	config.hot_calls = UINT32_MAX;
	check(!refusal(fd, UP_IOC_CONFIGURE, &config));
	return fd;
}

static struct up_totals totals(int fd)
{
	return totals_of(&(struct session){ .fd = fd });
}

static void await_threads(int fd, uint64_t count)
{
	for (int patience = 3000; totals(fd).threads != count; usleep(10000))
		check(patience--);
}

static int attach(int fd, pid_t pid)
{
	int pidfd = pidfd_open(pid, 0), error = refusal(fd, UP_IOC_ATTACH, &pidfd);

	check(pidfd >= 0 && close(pidfd) == 0);
	return error;
}

static int watch(int fd, const char *path)
{
	return refusal(fd, UP_IOC_WATCH, &(struct up_cgroup){ .path = (uint64_t)path });
}

static void move(pid_t pid, const char *procs)
{
	int fd = open(procs, O_WRONLY);

	check(fd >= 0 && dprintf(fd, "%d", pid) > 0 && close(fd) == 0);
}

static void end(pid_t pid)
{
	check(kill(pid, SIGKILL) == 0 && WTERMSIG(wait_for(pid)) == SIGKILL);
}

static int requests[2], replies[2];

static void *serve(UNUSED void *argument)
{
	char byte = 0;

	for (;;) {
		check(write(replies[1], &byte, 1) == 1);
		check(read(requests[0], &byte, 1) == 1);
		for (int i = 0; i < ROUNDS; i++)
			tick();
	}
	return NULL;
}

static pid_t start_server(void)
{
	pid_t child;
	char byte;

	check(pipe(requests) == 0 && pipe(replies) == 0);
	child = start_child();
	if (!child) {
		/* A session lasts until its last descriptor is closed. */
		for (int fd = 3; fd < requests[0]; fd++)
			close(fd);
		for (int i = 1; i < THREADS; i++)
			start_thread(serve, NULL);
		serve(NULL);
	}
	for (int i = 0; i < THREADS; i++)
		check(read(replies[0], &byte, 1) == 1);
	return child;
}

/* How many calls of one request the session sees. */
static uint64_t seen_of_request(int fd)
{
	uint64_t before = totals(fd).entered;
	char byte = 0;

	check(write(requests[1], &byte, 1) == 1 && read(replies[0], &byte, 1) == 1);
	return totals(fd).entered - before;
}

static void attaches(void)
{
	int bare = open_device(), first = open_session(), second = open_session(), pidfd;
	pid_t server = start_server();

	check(attach(bare, server) == EINVAL);
	check(refusal(first, UP_IOC_ATTACH, &bare) == EBADF);
	check(attach(first, 2) == EOPNOTSUPP);

	check(!attach(first, server) && !attach(first, server) && totals(first).threads == THREADS);
	check(attach(second, server) == EBUSY && totals(second).threads == 0);
	check(seen_of_request(first) >= ROUNDS);

	/* Its threads are blocked in calls that the first session makes for them. */
	check(close(first) == 0 && !attach(second, server));
	check(seen_of_request(second) >= ROUNDS);

	pidfd = pidfd_open(server, 0);
	end(server);
	check(totals(second).threads == 0 && refusal(second, UP_IOC_ATTACH, &pidfd) == ESRCH);
}

static pid_t born_into(const char *cgroup)
{
	struct clone_args args = {
		.flags = CLONE_INTO_CGROUP,
		.exit_signal = SIGCHLD,
		.cgroup = open(cgroup, O_DIRECTORY),
	};
	pid_t child = syscall(SYS_clone3, &args, sizeof(args));

	while (!child)
		pause();
	check(child > 0 && close(args.cgroup) == 0);
	return child;
}

static void watches(void)
{
	static char endless[UP_MAX_CGROUP_PATH + 1];
	int outer = open_session(), inner = open_session();
	pid_t server = start_server(), child;

	memset(endless, '/', UP_MAX_CGROUP_PATH);
	check(watch(outer, "a") == EINVAL && watch(outer, "/a/") == EINVAL);
	check(watch(outer, "") == EINVAL && watch(outer, endless) == EINVAL);
	check(watch(outer, NULL) == EFAULT);

	/* Before it exists. */
	check(!watch(outer, "/a") && watch(outer, "/other") == EBUSY && watch(inner, "/a") == EBUSY);
	check(attach(outer, server) == EINVAL);
	check(!mkdir(CGROUPS "/a", 0755) && !mkdir(CGROUPS "/a/b", 0755));
	check(!mkdir(CGROUPS "/ab", 0755));

	child = born_into(CGROUPS "/ab");
	check(totals(outer).threads == 0);
	end(child);
	child = born_into(CGROUPS "/a/b");
	check(totals(outer).threads == 1);
	end(child);

	move(server, CGROUPS "/a/b/cgroup.procs");
	await_threads(outer, THREADS);
	check(seen_of_request(outer) >= ROUNDS);

	check(!watch(inner, "/a/b"));
	check(totals(inner).threads == THREADS && totals(outer).threads == 0);
	check(seen_of_request(inner) >= ROUNDS);
	check(close(inner) == 0);
	await_threads(outer, THREADS);

	move(server, CGROUPS "/ab/cgroup.procs");
	await_threads(outer, 0);
	check(seen_of_request(outer) < THREADS + 1);
	end(server);

	/* As systemd starts a service. */
	child = start_child();
	if (!child) {
		move(0, CGROUPS "/a/cgroup.procs");
		execlp("subject", "subject", "5000", NULL);
		_exit(1);
	}
	check(wait_for(child) == 0 && totals(outer).entered >= 5000 + ROUNDS);

	/* The supervisor itself is left out. */
	move(0, CGROUPS "/a/cgroup.procs");
	inner = open_session();
	check(!watch(inner, "/") && totals(inner).threads > 0 && totals(outer).threads == 0);
	move(0, CGROUPS "/cgroup.procs");
	check(!rmdir(CGROUPS "/a/b") && !rmdir(CGROUPS "/a") && !rmdir(CGROUPS "/ab"));
}

static bool is_off(int fd)
{
	struct up_info info = { 0 };

	check(!refusal(fd, UP_IOC_INFO, &info));
	return info.off;
}

static void switches_off(void)
{
	int control = open_device(), attached = open_session();
	struct pollfd hangup = { .fd = attached, .events = POLLIN };
	pid_t server = start_server();
	struct up_event event;
	struct session held;

	check(!attach(attached, server) && seen_of_request(attached) >= ROUNDS);
	start_session(&held, "1000");
	check(!is_off(control) && !refusal(control, UP_IOC_OFF, NULL) && is_off(control));

	/* Nobody has answered it, and its session is still open. */
	check(wait_for(held.subject) == 0);
	check(totals(attached).threads == 0 && totals(attached).entered >= ROUNDS);
	check(seen_of_request(attached) < THREADS + 1);
	check(poll(&hangup, 1, 0) == 1 && hangup.revents == POLLHUP);
	check(read(attached, &event, sizeof(event)) == -1 && errno == ESHUTDOWN);
	check(refusal(control, UP_IOC_CONFIGURE, &usual_config) == ESHUTDOWN);

	check(!refusal(control, UP_IOC_ON, NULL) && !is_off(control));
	check(attach(attached, server) == ESHUTDOWN && watch(attached, "/a") == ESHUTDOWN);
	attached = open_session();
	check(!attach(attached, server) && seen_of_request(attached) >= ROUNDS);
	end(server);
}

static void *nothing(UNUSED void *argument)
{
	tick();
	return NULL;
}

static void *breed(UNUSED void *argument)
{
	for (;;) {
		pid_t child = fork();

		if (!child)
			_exit(0);
		check(child > 0 && wait_for(child) == 0);
		join(start_thread(nothing, NULL));
	}
	return NULL;
}

/* Sessions come and go while threads start, end and move. None may be left behind. */
static void churns(void)
{
	pid_t breeder = start_child();
	int last;

	if (!breeder) {
		start_thread(breed, NULL);
		breed(NULL);
	}
	check(!mkdir(CGROUPS "/churn", 0755));
	for (int round = 0; round < CHURN_ROUNDS; round++) {
		int by_pid = open_session(), by_cgroup = open_session(), error;

		check(!watch(by_cgroup, "/churn"));
		move(breeder, round & 1 ? CGROUPS "/churn/cgroup.procs" : CGROUPS "/cgroup.procs");
		error = attach(by_pid, breeder);
		check(!error || error == EBUSY);
		usleep(round % 5 * 1000);
		if (round % 3 == 0)
			check(!refusal(by_pid, UP_IOC_OFF, NULL) && !refusal(by_pid, UP_IOC_ON, NULL));
		check(close(by_pid) == 0 && close(by_cgroup) == 0);
	}
	last = open_session();
	check(!watch(last, "/churn") && totals(last).threads >= 2);
	end(breeder);
	await_threads(last, 0);
}

int main(int argc, char **argv)
{
	check(argc == 2);
	if (!strcmp(argv[1], "attach"))
		attaches();
	else if (!strcmp(argv[1], "watch"))
		watches();
	else if (!strcmp(argv[1], "off"))
		switches_off();
	else
		churns();
	puts("finished");
}
