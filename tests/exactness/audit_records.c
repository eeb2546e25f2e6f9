/* Each bypassed call has an audit record of its own, with its arguments and its result. */
#include <linux/audit.h>
#include <linux/netlink.h>
#include <sys/socket.h>

#include "harness.h"

#define CALLS 200

static int netlink;

struct message {
	struct nlmsghdr header;
	char text[9000];
};

static void request(int type, const void *data, size_t length)
{
	static struct message message;

	message.header = (struct nlmsghdr){ NLMSG_LENGTH(length), type, NLM_F_REQUEST, 0, 0 };
	memcpy(message.text, data, length);
	check(send(netlink, &message, message.header.nlmsg_len, 0) > 0);
}

static void set_audit(bool enabled)
{
	struct audit_status status = { .mask = AUDIT_STATUS_ENABLED | AUDIT_STATUS_PID |
					       AUDIT_STATUS_BACKLOG_LIMIT,
				       .enabled = enabled,
				       .pid = enabled ? getpid() : 0,
				       .backlog_limit = 8192 };

	request(AUDIT_SET, &status, sizeof(status));
}

static void make_calls(void)
{
	for (long i = 0; i < CALLS; i++) {
		long number = SYS_getpriority;
		register long fourth asm("r10") = 3 * i;

		/* Odd rounds fail. */
		asm volatile("syscall" : "+a"(number) : "D"(i % 2 * 9), "S"(0L), "d"(i), "r"(fourth)
			     : "rcx", "r11");
	}
	_exit(0);
}

int main(void)
{
	struct audit_rule_data rule = { .flags = AUDIT_FILTER_EXIT, .action = AUDIT_ALWAYS };
	static struct message message;
	pid_t child;

	netlink = socket(AF_NETLINK, SOCK_RAW, NETLINK_AUDIT);
	check(setsockopt(netlink, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){ .tv_sec = 30 },
			 sizeof(struct timeval)) == 0);
	/* On another CPU the child can make all its records before one is read. */
	check(setsockopt(netlink, SOL_SOCKET, SO_RCVBUFFORCE, &(int){ 32 << 20 }, sizeof(int)) == 0);
	rule.mask[AUDIT_WORD(SYS_getpriority)] = AUDIT_BIT(SYS_getpriority);
	set_audit(true);
	request(AUDIT_ADD_RULE, &rule, sizeof(rule));
	/* Only tasks that start from now on are audited. */
	child = start_child();
	if (!child)
		make_calls();

	for (int seen = 0; seen < CALLS;) {
		ssize_t length = recv(netlink, &message, sizeof(message) - 1, 0);
		char *start, *end;

		check(length > 0 && message.header.nlmsg_type != NLMSG_ERROR);
		((char *)&message)[length] = 0;
		if (message.header.nlmsg_type != AUDIT_SYSCALL ||
		    !strstr(message.text, " syscall=" STRING(SYS_getpriority) " "))
			continue;
		start = strstr(message.text, "arch=");
		end = strstr(message.text, " ppid=");
		check(start && end);
		printf("%.*s\n", (int)(end - start), start);
		seen++;
	}
	check(wait_for(child) == 0);
	request(AUDIT_DEL_RULE, &rule, sizeof(rule));
	set_audit(false);
}
