/* What the caller prepares once: the memory, the listener and the epoll instance. */
#include <arpa/inet.h>
#include <err.h>
#include <sys/mman.h>

#include "server.h"

#define STORE_BYTES (64 << 20)
/* One slot for every 128 bytes of the store. */
#define BUCKETS (STORE_BYTES / 128 / BUCKET_SLOTS)

/* A page takes up memory only once it is used. */
static void *reserve(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (memory == MAP_FAILED)
		err(1, "cannot reserve %zu bytes", size);
	return memory;
}

static int listen_on(const char *host, const char *port)
{
	struct sockaddr_in address = { .sin_family = AF_INET };
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), on = 1;
	char *end;
	long number = strtol(port, &end, 10);

	if (*end || number < 1 || number > UINT16_MAX)
		errx(2, "%s is not a port from 1 to 65535", port);
	if (inet_pton(AF_INET, host, &address.sin_addr) != 1)
		errx(2, "%s is not an IPv4 address", host);
	address.sin_port = htons(number);
	/* Each connection inherits TCP_NODELAY. */
	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) ||
	    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)) ||
	    bind(fd, (struct sockaddr *)&address, sizeof(address)) || listen(fd, SOMAXCONN))
		err(1, "cannot listen on %s:%s", host, port);
	return fd;
}

static void set_up(struct server *server, const char *host, const char *port)
{
	struct epoll_event event = { .events = EPOLLIN };
	struct store *store = &server->store;

	server->serving = -1;
	server->buffers = reserve(MAX_DESCRIPTORS * (INPUT_SIZE + OUTPUT_SIZE));
	store->ring = reserve(store->ring_size = STORE_BYTES);
	store->index = reserve((store->buckets = BUCKETS) * sizeof(store->bucket));
	/* An empty slot has position 0, so no item may. */
	store->head = store->first_kept = 8;
	if (getrandom(&store->seed, sizeof(store->seed), GRND_INSECURE) < 0)
		err(1, "getrandom");

	server->listener = event.data.fd = listen_on(host, port);
	server->epoll = epoll_create1(EPOLL_CLOEXEC);
	if (server->epoll < 0 || epoll_ctl(server->epoll, EPOLL_CTL_ADD, server->listener, &event))
		err(1, "epoll");
}
