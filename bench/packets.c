/*
 * Counts, and may sum, frames with a raw socket or with XDP. It sends them
 * itself in batches, so the interface must hand back what is sent on it, and
 * the time of both ways includes that of sending.
 */
#include <linux/if_packet.h>
#include <net/if.h>
#include <sys/socket.h>

#include "xdp.h"

/* Set aside for local experiments, so nothing else uses it. */
#define PROTOCOL ETH_P_802_EX1
#define BATCH 32
#define PATIENCE_S 5

static uint64_t sent[ETH_FRAME_LEN / 8 + 1], received[ETH_FRAME_LEN / 8 + 1];
static struct mmsghdr batch[BATCH];
static int sender, receiver = -1, map;
static size_t size, summed;
static struct totals totals;
static uint64_t expected;

static int open_socket(int interface, int protocol)
{
	struct sockaddr_ll address = {
		.sll_family = AF_PACKET,
		.sll_protocol = htons(protocol),
		.sll_ifindex = interface,
	};
	struct timeval patience = { .tv_sec = PATIENCE_S };
	int fd = socket(AF_PACKET, SOCK_RAW, 0);

	if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof(address)) ||
	    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)))
		err(1, "cannot open a raw socket");
	return fd;
}

static void receive(int count)
{
	while (count--) {
		if (recv(receiver, received, size, 0) != (ssize_t)size)
			err(1, "a frame did not come back");
		totals.packets++;
		totals.sum += sum_words(received, summed);
	}
}

static void operate(uint64_t count)
{
	expected += count;
	while (count) {
		int done = sendmmsg(sender, batch, count < BATCH ? count : BATCH, 0);

		if (done < 0)
			err(1, "sendmmsg");
		if (receiver >= 0)
			receive(done);
		count -= done;
	}
}

static void wait_for_xdp(void)
{
	for (int ms = 0; ms < PATIENCE_S * 1000; ms++) {
		totals = xdp_totals(map);
		if (totals.packets >= expected)
			return;
		usleep(1000);
	}
}

int main(int argc, char **argv)
{
	static struct iovec frame = { .iov_base = sent };
	struct ethhdr header = { .h_proto = htons(PROTOCOL) };
	int interface;

	if (argc != 7)
		errx(2, "usage: packets INTERFACE socket|xdp BYTES none|sum WARM-UP COUNT");
	interface = if_nametoindex(argv[1]);
	if (!interface)
		err(1, "%s", argv[1]);
	size = frame.iov_len = number(argv[3]);
	if (size < ETH_ZLEN || size > ETH_FRAME_LEN)
		errx(2, "a frame has from %d to %d bytes", ETH_ZLEN, ETH_FRAME_LEN);
	summed = strcmp(argv[4], "sum") ? 0 : size;

	memset(sent, 0x5a, sizeof(sent));
	memset(header.h_dest, 0xff, ETH_ALEN);
	memcpy(sent, &header, sizeof(header));
	for (int i = 0; i < BATCH; i++)
		batch[i].msg_hdr = (struct msghdr){ .msg_iov = &frame, .msg_iovlen = 1 };
	sender = open_socket(interface, 0);
	if (strcmp(argv[2], "xdp"))
		receiver = open_socket(interface, PROTOCOL);
	else
		map = xdp_attach(interface, PROTOCOL, size, summed);

	measure(operate, argv + 5);
	if (receiver < 0)
		wait_for_xdp();
	if (totals.packets != expected)
		errx(1, "%" PRIu64 " of %" PRIu64 " frames came back", totals.packets, expected);
	if (totals.sum != expected * sum_words(sent, summed))
		errx(1, "the sum of the frames is wrong");
}
