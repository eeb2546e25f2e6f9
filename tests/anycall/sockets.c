/* Talks to itself through sockets, and prints a line for each call. Both builds must print the same. */
#include <netinet/in.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include <anycall/program.h>

#define SHOW(expression) show(__LINE__, expression)
#define PART static __attribute__((noinline)) void

PART show(int line, long result)
{
	printf("%d: %ld %s\n", line, result, result < 0 ? strerror(errno) : "");
}

/* Binds it to a free port of loopback. */
static void bind_any(int fd, struct sockaddr_in *address)
{
	socklen_t size = sizeof(*address);

	*address = (struct sockaddr_in){ .sin_family = AF_INET };
	address->sin_addr.s_addr = htonl(INADDR_LOOPBACK);
	SHOW(bind(fd, (struct sockaddr *)address, size));
	SHOW(getsockname(fd, (struct sockaddr *)address, &size) + size);
}

PART events(int from, int to)
{
	struct epoll_event event = { .events = EPOLLIN | EPOLLET, .data.u64 = 77 }, ready[4] = { 0 };
	struct pollfd fds[] = { { to, POLLIN, 0 }, { from, POLLIN | POLLOUT, 0 } };
	int epoll = epoll_create1(EPOLL_CLOEXEC);

	SHOW(epoll_ctl(epoll, EPOLL_CTL_ADD, to, &event));
	SHOW(epoll_wait(epoll, ready, 4, 0));
	SHOW(send(from, "ping", 4, MSG_NOSIGNAL));
	SHOW(epoll_wait(epoll, ready, 4, -1));
	SHOW(ready[0].data.u64 + ready[0].events);
	SHOW(poll(fds, 2, 0));
	SHOW(fds[0].revents + 100 * fds[1].revents);
	SHOW(epoll_ctl(epoll, EPOLL_CTL_DEL, to, NULL) + close(epoll));
}

PART file(int from, int to)
{
	int fd = open("sent", O_RDWR | O_CREAT | O_TRUNC, 0600);
	char text[32] = "";
	off_t offset = 6;

	SHOW(dprintf(fd, "%d%s", 12345, "6789"));
	SHOW(sendfile(from, fd, &offset, 100) + 100 * lseek(fd, 7, SEEK_SET));
	SHOW(offset);
	SHOW(sendfile(from, fd, NULL, 1) + shutdown(from, SHUT_WR) + close(fd));
	SHOW(recv(to, text, sizeof(text) - 1, MSG_WAITALL));
	puts(text);
}

PART status(void)
{
	struct statx status;

	SHOW(statx(AT_FDCWD, "sent", 0, STATX_SIZE, &status) ?: (long)status.stx_size);
	SHOW(statx(AT_FDCWD, "missing", 0, STATX_SIZE, &status));
}

PART stream(void)
{
	int listener = socket(AF_INET, SOCK_STREAM, 0), client = socket(AF_INET, SOCK_STREAM, 0);
	struct sockaddr_in address, peer = { 0 };
	socklen_t size = sizeof(peer);
	int served, value = 1;

	bind_any(listener, &address);
	SHOW(listen(listener, 1) + fcntl(listener, F_SETFL, O_NONBLOCK));
	SHOW(accept(listener, NULL, NULL));
	SHOW(connect(client, (struct sockaddr *)&address, sizeof(address)) + fcntl(listener, F_SETFL, 0));
	served = accept4(listener, (struct sockaddr *)&peer, &size, SOCK_CLOEXEC);
	SHOW(fcntl(served, F_GETFD) + ntohl(peer.sin_addr.s_addr) + size);
	SHOW(getpeername(client, (struct sockaddr *)&peer, &size) + (peer.sin_port == address.sin_port));
	SHOW(setsockopt(client, IPPROTO_TCP, TCP_NODELAY, &value, sizeof(value)));
	value = 0;
	SHOW(getsockopt(client, IPPROTO_TCP, TCP_NODELAY, &value, &size));
	SHOW(value + size);
	events(client, served);
	file(client, served);
}

PART datagrams(void)
{
	int fd = socket(AF_INET, SOCK_DGRAM, 0), pair[2] = { 0 };
	struct sockaddr_in address, sender = { 0 };
	socklen_t size = sizeof(sender);
	char text[8] = "";

	bind_any(fd, &address);
	SHOW(sendto(fd, "hello", 5, 0, (struct sockaddr *)&address, sizeof(address)));
	SHOW(recvfrom(fd, text, sizeof(text), 0, (struct sockaddr *)&sender, &size));
	SHOW(text[4] + (sender.sin_port == address.sin_port));
	SHOW(socketpair(AF_UNIX, SOCK_DGRAM, 0, pair));
	SHOW(sendto(pair[0], "truncated text", 14, 0, NULL, 0));
	SHOW(recvfrom(pair[1], text, 2, MSG_TRUNC, NULL, NULL));
	SHOW(pipe(pair));
	SHOW(write(pair[1], text, 2));
	SHOW(read(pair[0], text + 2, 2) + usleep(1) + (time(NULL) > 0));
	printf("%.5s\n", text);
}

ANYCALL_PROGRAM(sockets, struct anycall_words, arguments)
{
	stream();
	status();
	datagrams();
	return 7;
}
