/*
 * The SDK's server for memcached's protocol, with its loop on plain calls, in an anycall
 * program, or on io_uring. Of memcached's options it heeds -l and -p.
 *
 * usage: event_loop plain|io_uring|OBJECT [OPTIONS]
 */
#include <anycall.h>
#include <liburing.h>

#include "sdk/anycall/examples/memcached/loop.c"
#include "sdk/anycall/examples/memcached/setup.h"

static struct server server;
/* It has two entries for each descriptor, so one is always free. */
static struct io_uring ring;

/*
 * Serves the input, and queues the reply with the next read linked to it. The two give one
 * completion: the read's, or that of a send which failed.
 */
static void go_on(int fd)
{
	struct connection *connection = &server.connections[fd];
	struct io_uring_sqe *entry;

	connection->written = 0;
	while (serve_next(&server, connection, fd))
		;
	if (connection->written) {
		entry = io_uring_get_sqe(&ring);
		io_uring_prep_send(entry, fd, output_of(&server, fd), connection->written,
				   MSG_NOSIGNAL | MSG_WAITALL);
		entry->user_data = fd;
		entry->flags = IOSQE_IO_LINK | IOSQE_CQE_SKIP_SUCCESS;
	}
	connection->awaits_output = is_output_full(connection);
	entry = io_uring_get_sqe(&ring);
	if (connection->awaits_output || connection->closing) {
		io_uring_prep_nop(entry);
	} else {
		make_input_room(&server, connection, fd);
		io_uring_prep_recv(entry, fd, input_of(&server, fd) + connection->filled,
				   INPUT_SIZE - connection->filled, 0);
		/* The next request has seldom come by the time that the reply is sent. */
		entry->ioprio = IORING_RECVSEND_POLL_FIRST;
	}
	entry->user_data = fd;
}

static void accept_next(void)
{
	struct io_uring_sqe *entry = io_uring_get_sqe(&ring);

	io_uring_prep_accept(entry, server.listener, NULL, NULL, SOCK_CLOEXEC);
	entry->user_data = server.listener;
}

static void complete(int fd, int result)
{
	struct connection *connection = &server.connections[fd];

	if (fd == server.listener) {
		accept_next();
		if (result >= MAX_DESCRIPTORS) {
			close(result);
		} else if (result >= 0) {
			server.connections[result] = (struct connection){ 0 };
			go_on(result);
		}
	} else if (connection->closing || (connection->awaits_output ? result != 0 : result <= 0)) {
		close(fd);
	} else {
		connection->filled += result;
		go_on(fd);
	}
}

static int serve_on_ring(void)
{
	int error = io_uring_queue_init(2 * MAX_DESCRIPTORS, &ring,
					IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN);

	if (error || fcntl(server.listener, F_SETFL, 0))
		return error ? -error : errno;
	accept_next();
	while ((error = io_uring_submit_and_wait(&ring, 1)) >= 0 || error == -EINTR) {
		struct io_uring_cqe *completion;
		unsigned int head, count = 0;

		io_uring_for_each_cqe(&ring, head, completion) {
			complete(completion->user_data, completion->res);
			count++;
		}
		io_uring_cq_advance(&ring, count);
	}
	return -error;
}

int main(int argc, char **argv)
{
	const char *host = "127.0.0.1", *port = "11211", *engine = argv[1];
	struct anycall *program = NULL;
	int option, error = 0;

	if (argc < 2)
		errx(2, "usage: event_loop plain|io_uring|OBJECT [OPTIONS]");
	while ((option = getopt(argc - 1, argv + 1, "l:p:t:u:")) != -1) {
		host = option == 'l' ? optarg : host;
		port = option == 'p' ? optarg : port;
	}
	if (strcmp(engine, "plain") && strcmp(engine, "io_uring")) {
		program = anycall_load_file("bench-event-loop", engine);
		if (!program)
			errx(1, "%s", anycall_error());
	}
	set_up(&server, host, port);
	if (!strcmp(engine, "io_uring"))
		error = serve_on_ring();
	while (!error) {
		if (!program)
			error = serve(&server);
		else if (anycall_run(program, &server, sizeof(server), &error))
			errx(1, "%s", anycall_error());
	}
	errx(1, "%s", strerror(error));
}
