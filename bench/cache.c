/* Gets or sets one key, in the safe cache or in a Redis that it starts on a Unix socket. */
#include <signal.h>
#include <stdbool.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "kv.h"
#include "kv_stubs.h"
#include "workload.h"

#define MAX_SIZE 16384
#define FRAMING 64
#define SOCKET "cache.socket"

static char value[MAX_SIZE + 1], got[MAX_SIZE + FRAMING];
static size_t size;
static struct kv_library kv;
static int server;

static void safe_set(uint64_t count)
{
	while (count--)
		if (kv_set(&kv, &(struct kv_request){ KV_SELF, 0, "key", 3, value, size }))
			errx(1, "a set failed");
}

static void safe_get(uint64_t count)
{
	while (count--)
		if (kv_get(&kv, &(struct kv_request){ KV_SELF, 0, "key", 3, got, size }) != (long)size ||
		    memcmp(got, value, size))
			errx(1, "a reply was wrong");
}

static void exchange(uint64_t count, const char *request, const char *reply)
{
	ssize_t request_size = strlen(request), reply_size = strlen(reply);

	while (count--)
		if (write(server, request, request_size) != request_size ||
		    recv(server, got, reply_size, MSG_WAITALL) != reply_size ||
		    memcmp(got, reply, reply_size))
			errx(1, "a reply was wrong");
}

static void redis_set(uint64_t count)
{
	static char request[MAX_SIZE + FRAMING];

	sprintf(request, "*3\r\n$3\r\nSET\r\n$3\r\nkey\r\n$%zu\r\n%s\r\n", size, value);
	exchange(count, request, "+OK\r\n");
}

static void redis_get(uint64_t count)
{
	static char reply[MAX_SIZE + FRAMING];

	sprintf(reply, "$%zu\r\n%s\r\n", size, value);
	exchange(count, "*2\r\n$3\r\nGET\r\n$3\r\nkey\r\n", reply);
}

static pid_t start_redis(const char *program)
{
	struct sockaddr_un address = { AF_UNIX, SOCKET };
	pid_t child;

	unlink(SOCKET);
	child = fork();
	if (!child) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		execl(program, program, "--port", "0", "--unixsocket", SOCKET, "--save", "",
		      "--logfile", "/dev/null", NULL);
		err(1, "%s", program);
	}
	server = socket(AF_UNIX, SOCK_STREAM, 0);
	while (connect(server, (struct sockaddr *)&address, sizeof(address)))
		if (child < 0 || usleep(10000) || waitpid(child, NULL, WNOHANG))
			errx(1, "Redis did not start");
	return child;
}

int main(int argc, char **argv)
{
	bool set;

	if (argc != 7 || (size = number(argv[4])) > MAX_SIZE)
		errx(2, "usage: cache LIBRARY gate|jmps|/PATH/OF/REDIS get|set BYTES WARM-UP COUNT");
	set = !strcmp(argv[3], "set");
	memset(value, 'x', size);
	if (strchr(argv[2], '/')) {
		pid_t redis = start_redis(argv[2]);

		redis_set(1);
		measure(set ? redis_set : redis_get, argv + 5);
		kill(redis, SIGKILL);
		waitpid(redis, NULL, 0);
	} else {
		int error = kv_open(&kv, argv[1]);

		if (error)
			errx(1, "%s", safecall_error(error));
		kv.link.way = strcmp(argv[2], "jmps") ? SAFECALL_GATE : SAFECALL_JMPS;
		safe_set(1);
		measure(set ? safe_set : safe_get, argv + 5);
	}
}
