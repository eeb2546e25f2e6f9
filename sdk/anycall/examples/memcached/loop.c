/*
 * The event loop. Each step does one thing: it waits, accepts, reads, serves or writes.
 * A connection is read only while its replies are taken, so a slow client holds up no other.
 */
#include "protocol.h"

static inline int watch(struct server *server, int operation, int fd, uint32_t events)
{
	struct epoll_event event = { .events = events, .data.fd = fd };

	return epoll_ctl(server->epoll, operation, fd, &event);
}

/* The verifier must see the very value that is the index compared, and before it is used. */
static inline struct connection *connection_of(struct server *server, uint64_t fd)
{
	anycall_opaque(fd);
	if (fd >= MAX_DESCRIPTORS)
		return NULL;
	anycall_opaque(fd);
	return &server->connections[fd];
}

static inline void admit(struct server *server)
{
	static const char refusal[] = "SERVER_ERROR too many open connections\r\n";
	int fd = accept4(server->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
	struct connection *connection = connection_of(server, fd);

	if (connection && !watch(server, EPOLL_CTL_ADD, fd, EPOLLIN)) {
		*connection = (struct connection){ 0 };
	} else if (fd >= 0) {
		send(fd, refusal, sizeof(refusal) - 1, MSG_NOSIGNAL);
		close(fd);
	}
}

/* Returns whether the connection is still open. */
static inline bool receive(struct server *server, struct connection *connection, int fd)
{
	long count;

	make_input_room(server, connection, fd);
	count = recv(fd, input_of(server, fd) + connection->filled, INPUT_SIZE - connection->filled, 0);
	if (count > 0)
		connection->filled += count;
	return count > 0 || (count < 0 && errno == EAGAIN);
}

/* Sends what the socket takes, and chooses what to wait for. Returns whether to keep it open. */
static inline bool respond(struct server *server, struct connection *connection, int fd)
{
	bool awaits_output = is_output_full(connection);

	if (connection->written) {
		long count = send(fd, output_of(server, fd) + connection->sent,
				  connection->written - connection->sent, MSG_NOSIGNAL);

		if (count < 0 && errno != EAGAIN)
			return false;
		connection->sent += count > 0 ? count : 0;
	}
	if (connection->sent < connection->written)
		awaits_output = true;
	else if (connection->closing)
		return false;
	else
		connection->sent = connection->written = 0;
	if (awaits_output == connection->awaits_output)
		return true;
	connection->awaits_output = awaits_output;
	return !watch(server, EPOLL_CTL_MOD, fd, awaits_output ? EPOLLOUT : EPOLLIN);
}

static inline void take_event(struct server *server)
{
	int fd = server->events[server->next_event++ % MAX_EVENTS].data.fd;
	struct connection *connection = connection_of(server, fd);

	if (fd == server->listener)
		admit(server);
	else if (connection && (connection->awaits_output || receive(server, connection, fd)))
		server->serving = fd;
	else
		close(fd);
}

/* Returns whether to end the run, as a signal needs in order to be handled. */
static inline bool await_events(struct server *server)
{
	int count;

	if (anycall_signal_pending())
		return true;
	count = epoll_wait(server->epoll, server->events, MAX_EVENTS, -1);
	if (count < 0) {
		server->error = errno == EINTR ? 0 : errno;
		return true;
	}
	server->next_event = 0;
	server->event_count = count;
	return false;
}

ANYCALL_STEP(step, uint32_t index, struct server *server, void *fixed)
{
	int fd = server->serving;
	struct connection *connection = connection_of(server, fd);

	(void)index, (void)fixed;
	if (!connection && server->next_event == server->event_count)
		return await_events(server);
	if (!connection) {
		take_event(server);
	} else if (!serve_next(server, connection, fd)) {
		server->serving = -1;
		if (!respond(server, connection, fd))
			close(fd);
	}
	return 0;
}

/* Returns 0 to be run again, or the number of the error that has ended the loop. */
ANYCALL_PROGRAM(serve, struct server, server)
{
	anycall_loop(ANYCALL_MAX_STEPS, step, server, NULL);
	return server->error;
}
