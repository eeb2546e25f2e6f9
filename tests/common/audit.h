/* Stands in for the audit daemon. Only tasks that start after start_audit() are audited. */
#pragma once

#include <linux/audit.h>
#include <linux/netlink.h>
#include <sys/socket.h>

#include "harness.h"

static int audit_socket;
static struct audit_rule_data audit_rule = { .flags = AUDIT_FILTER_EXIT, .action = AUDIT_ALWAYS };

struct audit_message {
	struct nlmsghdr header;
	char text[9000];
};

static inline void audit_request(int type, const void *data, size_t length)
{
	static struct audit_message message;

	message.header = (struct nlmsghdr){ NLMSG_LENGTH(length), type, NLM_F_REQUEST, 0, 0 };
	memcpy(message.text, data, length);
	check(send(audit_socket, &message, message.header.nlmsg_len, 0) > 0);
}

static inline void set_audit(bool enabled)
{
	struct audit_status status = { .mask = AUDIT_STATUS_ENABLED | AUDIT_STATUS_PID |
					       AUDIT_STATUS_BACKLOG_LIMIT,
				       .enabled = enabled,
				       .pid = enabled ? getpid() : 0,
				       .backlog_limit = 8192 };

	audit_request(AUDIT_SET, &status, sizeof(status));
}

/* Before start_audit(). */
static inline void audit_call(int number)
{
	audit_rule.mask[AUDIT_WORD(number)] |= AUDIT_BIT(number);
}

static inline void start_audit(void)
{
	audit_socket = socket(AF_NETLINK, SOCK_RAW, NETLINK_AUDIT);
	check(setsockopt(audit_socket, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){ .tv_sec = 30 },
			 sizeof(struct timeval)) == 0);
	/* On another CPU a child can make all its records before one is read. */
	check(setsockopt(audit_socket, SOL_SOCKET, SO_RCVBUFFORCE, &(int){ 32 << 20 },
			 sizeof(int)) == 0);
	set_audit(true);
	audit_request(AUDIT_ADD_RULE, &audit_rule, sizeof(audit_rule));
}

static inline void stop_audit(void)
{
	audit_request(AUDIT_DEL_RULE, &audit_rule, sizeof(audit_rule));
	set_audit(false);
}

/* The next record of an audited call by `process`, from its architecture to its last argument. */
static inline const char *next_audit_record(pid_t process)
{
	static struct audit_message message;

	for (;;) {
		ssize_t length = recv(audit_socket, &message, sizeof(message) - 1, 0);
		char *start, *end;
		int number, pid;

		check(length > 0 && message.header.nlmsg_type != NLMSG_ERROR);
		((char *)&message)[length] = 0;
		if (message.header.nlmsg_type != AUDIT_SYSCALL)
			continue;
		start = strstr(message.text, "arch=");
		end = strstr(message.text, " ppid=");
		check(start && sscanf(start, "arch=%*x syscall=%d", &number) == 1);
		check(end && sscanf(end, " ppid=%*d pid=%d", &pid) == 1);
		*end = 0;
		if (pid == process && (audit_rule.mask[AUDIT_WORD(number)] & AUDIT_BIT(number)))
			return start;
	}
}
