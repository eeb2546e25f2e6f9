/*
 * A client of the example server for memcached's protocol, on loopback.
 *
 * usage: cache_client PORT abuse         checks the answers to bad and awkward requests
 *        cache_client PORT load PID N    prints the server's kernel entries for N rounds of gets
 */
#include <arpa/inet.h>
#include <err.h>
#include <linux/perf_event.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#define CONNECTIONS 32
#define MAX_VALUE 65536
#define BAD_FORMAT "CLIENT_ERROR bad command line format\r\n"
#define TOO_LARGE "SERVER_ERROR object too large for cache\r\n"

static int port;
static char text[4 * MAX_VALUE], value[2 * MAX_VALUE];

static int dial(void)
{
	struct sockaddr_in address = { AF_INET, htons(port), { htonl(INADDR_LOOPBACK) }, { 0 } };
	struct timeval patience = { .tv_sec = 120 };
	int fd = socket(AF_INET, SOCK_STREAM, 0);

	if (setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)) ||
	    connect(fd, (struct sockaddr *)&address, sizeof(address)))
		err(1, "connect");
	return fd;
}

static void say(int fd, const char *request)
{
	if (send(fd, request, strlen(request), MSG_NOSIGNAL) != (ssize_t)strlen(request))
		err(1, "send");
}

static void expect(int fd, const char *reply)
{
	static char got[sizeof(text)];
	ssize_t size = recv(fd, got, strlen(reply), MSG_WAITALL);

	if (size != (ssize_t)strlen(reply) || memcmp(got, reply, size))
		errx(1, "expected \"%.80s\", and got %zd bytes: \"%.80s\"", reply, size, got);
}

static void ask(int fd, const char *request, const char *reply)
{
	say(fd, request);
	expect(fd, reply);
}

#define TEXT(...) (snprintf(text, sizeof(text), __VA_ARGS__), text)

static void malformed(int fd)
{
	ask(fd, "nonsense\r\n\r\nget\r\n\377\376 \n", "ERROR\r\nERROR\r\nERROR\r\nERROR\r\n");
	ask(fd, "set k 0 0 -1\r\n", BAD_FORMAT);
	ask(fd, "set k 0 0\r\n", BAD_FORMAT);
	ask(fd, "set k 4294967296 0 1\r\n", BAD_FORMAT);
	ask(fd, "set k 0 0 99999999999999999999\r\n", BAD_FORMAT);
	ask(fd, "set k 0 0 1 x\r\n", BAD_FORMAT);
	ask(fd, "set k 0 0 1\r\nabc", "CLIENT_ERROR bad data chunk\r\n");
	ask(fd, TEXT("get %.251s\r\n", value), BAD_FORMAT);
	ask(fd, TEXT("delete %.251s\r\n", value), BAD_FORMAT);
	ask(fd, "incr kept 1\r\n", "CLIENT_ERROR cannot increment or decrement non-numeric value\r\n");
	ask(fd, "incr kept -1\r\n", BAD_FORMAT);
}

static void limits(int fd)
{
	ask(fd, TEXT("set %.250s 4294967295 0 0\r\n\r\n", value), "STORED\r\n");
	say(fd, TEXT("get  missing   %.250s \n", value));
	expect(fd, TEXT("VALUE %.250s 4294967295 0\r\n\r\nEND\r\n", value));
	ask(fd, "set n 0 0 20\r\n18446744073709551615\r\nincr n 2\r\ndecr n 5\r\n", "STORED\r\n1\r\n0\r\n");
	ask(fd, "touch n 1000\r\ntouch n -1\r\nget n\r\n", "TOUCHED\r\nTOUCHED\r\nEND\r\n");
	ask(fd, "set n 0 2592001 1\r\n1\r\nget n\r\n", "STORED\r\nEND\r\n");

	ask(fd, "set large 0 0 1\r\n1\r\n", "STORED\r\n");
	ask(fd, TEXT("set large 0 0 %zu\r\n%s\r\nget large\r\n", strlen(value), value), TOO_LARGE "END\r\n");
	ask(fd, TEXT("set large 0 0 %d\r\n%.*s\r\n", MAX_VALUE, MAX_VALUE, value), "STORED\r\n");
	ask(fd, "append large 0 0 1\r\n1\r\n", TOO_LARGE);
}

static void abuse(void)
{
	/* More than the sockets' buffers hold. */
	enum { UNREAD_VALUES = 120 };
	int bystander = dial(), stalled = dial(), slow = dial(), endless = dial(), gone = dial();
	int fd = dial();

	for (size_t i = 0; i < sizeof(value) - 1; i++)
		value[i] = 'a' + i % 23;
	ask(bystander, "set kept 5 0 4\r\ntext\r\n", "STORED\r\n");
	say(slow, "set slow 0 0 6\r\nabc");
	malformed(fd);
	limits(fd);

	ask(endless, TEXT("get %.8188s", value), "CLIENT_ERROR line too long\r\n");
	if (recv(endless, text, 1, 0))
		errx(1, "a line with no end did not close its connection");
	for (int i = 0; i < UNREAD_VALUES / 2; i++)
		say(stalled, "get large large\r\n");
	say(gone, "get large large large large\r\nset kept 0 0 9\r\nhalf");
	close(gone);

	ask(bystander, "get kept\r\n", "VALUE kept 5 4\r\ntext\r\nEND\r\n");
	ask(slow, "def\r\nget sl", "STORED\r\n");
	ask(slow, "ow\r\n", "VALUE slow 0 6\r\nabcdef\r\nEND\r\n");
	for (int i = 0; i < UNREAD_VALUES; i++)
		expect(stalled, TEXT("VALUE large 0 %d\r\n%.*s\r\n%s", MAX_VALUE, MAX_VALUE, value,
				     i % 2 ? "END\r\n" : ""));
	puts("unharmed");
}

/* The tracepoint sees the calls that come from user space, and not those inside a program. */
static int count_entries(pid_t server)
{
	struct perf_event_attr event = { .type = PERF_TYPE_TRACEPOINT, .size = sizeof(event) };
	FILE *id = fopen("/sys/kernel/tracing/events/raw_syscalls/sys_enter/id", "r");
	int fd;

	if (!id || fscanf(id, "%llu", &event.config) != 1)
		err(1, "the tracepoint");
	fd = syscall(SYS_perf_event_open, &event, server, -1, -1, 0);
	if (fd < 0)
		err(1, "perf_event_open");
	return fd;
}

static void load(pid_t server, int rounds)
{
	int counter = count_entries(server), fds[CONNECTIONS];
	uint64_t entries;

	for (int i = 0; i < CONNECTIONS; i++) {
		fds[i] = dial();
		ask(fds[i], TEXT("set key%d 0 0 3\r\n%03d\r\n", i, i), "STORED\r\n");
	}
	for (int round = 0; round < rounds; round++) {
		for (int i = 0; i < CONNECTIONS; i++)
			say(fds[i], TEXT("get key%d\r\n", i));
		for (int i = 0; i < CONNECTIONS; i++)
			expect(fds[i], TEXT("VALUE key%d 0 3\r\n%03d\r\nEND\r\n", i, i));
	}
	if (read(counter, &entries, sizeof(entries)) != sizeof(entries))
		err(1, "read");
	printf("%f entries a request\n", (double)entries / (CONNECTIONS * (rounds + 1)));
}

int main(int argc, char **argv)
{
	port = argc > 2 ? atoi(argv[1]) : 0;
	if (argc == 3 && !strcmp(argv[2], "abuse"))
		abuse();
	else if (argc == 5 && !strcmp(argv[2], "load"))
		load(atoi(argv[3]), atoi(argv[4]));
	else
		errx(2, "usage: cache_client PORT abuse | PORT load PID ROUNDS");
}
