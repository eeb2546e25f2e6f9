/* Connects often to the metrics and to the control socket, prints "ready", and sends nothing. */
#include <arpa/inet.h>
#include <sys/un.h>

#include "harness.h"

/* More than a client may have, from more addresses than fit together. */
#define ADDRESSES 10
#define EACH 20

int main(void)
{
	struct sockaddr_un control = { AF_UNIX, "/run/underpass/control" };
	struct sockaddr_in metrics = { .sin_family = AF_INET, .sin_port = htons(9877) };

	metrics.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
	for (int i = 0; i < EACH; i++)
		check(!connect(socket(AF_UNIX, SOCK_STREAM, 0), (void *)&control, sizeof(control)));
	for (int i = ADDRESSES * EACH - 1; i >= 0; i--) {
		struct sockaddr_in own = { .sin_family = AF_INET };
		int fd = socket(AF_INET, SOCK_STREAM, 0);

		own.sin_addr.s_addr = htonl(INADDR_LOOPBACK + i / EACH);
		check(!bind(fd, (void *)&own, sizeof(own)));
		check(!connect(fd, (void *)&metrics, sizeof(metrics)));
	}
	puts("ready");
	fflush(stdout);
	pause();
}
