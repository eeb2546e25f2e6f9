/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* Sockets, epoll and poll, for the BPF build of <anycall/program.h>. */
#ifndef ANYCALL_SOCKET_H
#define ANYCALL_SOCKET_H

#include <asm/poll.h>
#include <asm/socket.h>
#include <linux/in.h>
#include <linux/in6.h>
#include <linux/un.h>

typedef unsigned int socklen_t;
typedef unsigned short sa_family_t;

struct sockaddr {
	sa_family_t sa_family;
	char sa_data[14];
};

/* The kernel's headers leave these to the C library. */
enum { AF_UNSPEC, AF_UNIX, AF_INET, AF_INET6 = 10, AF_NETLINK = 16, AF_PACKET };
enum { SOCK_STREAM = 1, SOCK_DGRAM, SOCK_RAW, SOCK_SEQPACKET = 5 };
enum { SOCK_NONBLOCK = O_NONBLOCK, SOCK_CLOEXEC = O_CLOEXEC, SOMAXCONN = 4096 };
enum { SHUT_RD, SHUT_WR, SHUT_RDWR };
enum { MSG_OOB = 1, MSG_PEEK = 2, MSG_TRUNC = ANYCALL_MSG_TRUNC_, MSG_DONTWAIT = 0x40 };
enum { MSG_WAITALL = 0x100, MSG_NOSIGNAL = 0x4000, MSG_MORE = 0x8000 };

/* Macros, so that <linux/tcp.h> may define them again. */
#define TCP_NODELAY 1
#define TCP_CORK 3

#define htons(number) __builtin_bswap16(number)
#define ntohs(number) __builtin_bswap16(number)
#define htonl(number) __builtin_bswap32(number)
#define ntohl(number) __builtin_bswap32(number)

/* <linux/eventpoll.h> has these with another type for the data. */
enum { EPOLL_CLOEXEC = O_CLOEXEC, EPOLL_CTL_ADD = 1, EPOLL_CTL_DEL, EPOLL_CTL_MOD };
enum { EPOLLIN = POLLIN, EPOLLPRI = POLLPRI, EPOLLOUT = POLLOUT, EPOLLERR = POLLERR };
enum { EPOLLHUP = POLLHUP, EPOLLRDHUP = POLLRDHUP };
#define EPOLLEXCLUSIVE (1U << 28)
#define EPOLLONESHOT (1U << 30)
#define EPOLLET (1U << 31)

typedef union epoll_data {
	void __user *ptr;
	int fd;
	uint32_t u32;
	uint64_t u64;
} epoll_data_t;

struct epoll_event {
	uint32_t events;
	epoll_data_t data;
} __attribute__((packed));

/*
 * For what a call gives back along with its size, as accept() does an address. Both pass
 * through the first slot, since the second may be taking data.
 */
#define ANYCALL_SIZED_OUTPUT_(output, size, ...)                                                 \
	({                                                                                       \
		__auto_type wanted_ = (output);                                                  \
		socklen_t *size_ = (size);                                                       \
		size_t offered_ = size_ ? anycall_least_(*size_, ANYCALL_SLOT_SIZE_ - 8) : 0;    \
		uint64_t size_at_ = size_ ? anycall_slot_(0) : 0;                                \
		uint64_t output_at_ = size_ && wanted_ ? size_at_ + 8 : 0;                       \
		if (size_)                                                                       \
			up_anycall_copy_out(&(socklen_t){ offered_ }, sizeof(*size_), size_at_); \
		long outcome_ = (__VA_ARGS__);                                                   \
		if (outcome_ >= 0 && size_ && wanted_) {                                         \
			socklen_t needed_ = 0;                                                   \
			up_anycall_copy_in(&needed_, sizeof(needed_), size_at_);                 \
			*size_ = needed_;                                                        \
			anycall_move_(wanted_, output_at_, anycall_least_(*size_, offered_),     \
				      ANYCALL_ROOM_(output));                                    \
		}                                                                                \
		outcome_;                                                                        \
	})

#define socket(domain, type, protocol) ANYCALL_INT_(__NR_socket, domain, type, protocol)
#define socketpair(domain, type, protocol, fds) \
	ANYCALL_FILL_SOME_(fds, 2, __NR_socketpair, domain, type, protocol, at_)
#define listen(fd, backlog) ANYCALL_INT_(__NR_listen, fd, backlog)
#define shutdown(fd, how) ANYCALL_INT_(__NR_shutdown, fd, how)

/* A call that reads a structure of a given size. The arguments name them as at_ and given_. */
#define ANYCALL_GIVE_(input, size, ...)                                          \
	({                                                                       \
		size_t given_ = (size);                                          \
		uint64_t at_ = anycall_input_(ANYCALL_TYPED_(input), given_, 0); \
		ANYCALL_INT_(__VA_ARGS__);                                       \
	})

#define bind(fd, address, size) ANYCALL_GIVE_(address, size, __NR_bind, fd, at_, given_)
#define connect(fd, address, size) ANYCALL_GIVE_(address, size, __NR_connect, fd, at_, given_)
#define setsockopt(fd, level, name, value, size) \
	ANYCALL_GIVE_(value, size, __NR_setsockopt, fd, level, name, at_, given_)

#define accept4(fd, address, size, flags) \
	((int)ANYCALL_SIZED_OUTPUT_(address, size, syscall(__NR_accept4, fd, output_at_, size_at_, flags)))
#define accept(fd, address, size) accept4(fd, address, size, 0)
#define getsockname(fd, address, size) \
	((int)ANYCALL_SIZED_OUTPUT_(address, size, syscall(__NR_getsockname, fd, output_at_, size_at_)))
#define getpeername(fd, address, size) \
	((int)ANYCALL_SIZED_OUTPUT_(address, size, syscall(__NR_getpeername, fd, output_at_, size_at_)))
#define getsockopt(fd, level, name, value, size) \
	((int)ANYCALL_SIZED_OUTPUT_(value, size, \
				    syscall(__NR_getsockopt, fd, level, name, output_at_, size_at_)))

#define recvfrom(fd, buffer, size, flags, address, address_size) \
	ANYCALL_SIZED_OUTPUT_(address, address_size,             \
			      ANYCALL_RECV_(fd, buffer, size, flags, output_at_, size_at_))
#define sendto(fd, buffer, size, flags, address, address_size)                                \
	({                                                                                    \
		size_t named_ = (address_size);                                               \
		uint64_t to_ = anycall_input_(ANYCALL_TYPED_(address), named_, 1);            \
		ANYCALL_SEND_(buffer, size, __NR_sendto, fd, at_, room_, flags, to_, named_); \
	})

#define epoll_create1(flags) ANYCALL_INT_(__NR_epoll_create1, flags)
#define epoll_ctl(epoll, operation, fd, event) \
	ANYCALL_GIVE_(event, sizeof(struct epoll_event), __NR_epoll_ctl, epoll, operation, fd, at_)
#define epoll_wait(epoll, events, count, timeout)                                                       \
	({                                                                                              \
		__auto_type events_ = (events);                                                         \
		size_t room_ = anycall_room_(events_, (size_t)(count) * sizeof(*events_));              \
		long ready_ = anycall_syscall(__NR_epoll_wait, epoll, anycall_output_(events_),         \
					      room_ / sizeof(*events_), timeout);                       \
		(int)anycall_fetch_(events_, anycall_least_(ready_ * sizeof(*events_), room_), ready_); \
	})

#define poll(fds, count, timeout)                                                                \
	({                                                                                       \
		__auto_type fds_ = (fds);                                                        \
		size_t count_ = (count), size_ = count_ * sizeof(*fds_);                         \
		long ready_ = anycall_syscall(__NR_poll, anycall_input_(fds_, size_, 1), count_, \
					      timeout);                                          \
		(int)anycall_fetch_(fds_, anycall_room_(fds_, size_), ready_);                   \
	})

#endif
