/* What the driver can ask of probe.c. */
#pragma once

#include <anycall/program.h>

#define MAPPED_BYTES 10000

enum action {
	CALL, /* results: the call's, a signal is pending, a later getppid's */
	CALL_MAPPED, /* the same, holding a mapping whose first word it sets */
	CALL_TWO, /* the call, and then the second */
	SPIN, /* holds a mapping, and computes for ever */
	SPIN_CALLING, /* holds a mapping, and makes the call for ever, come what may */
	AWAIT_SIGNAL, /* holds a mapping until a signal is pending */
	COPY, /* results: errno from each kind of copy, or 0 */
	MAP, /* results: errno from mapping to write and to read, and the last byte */
	COUNT_ON_STACK, /* the result: whether a loop's state ended above 100 */
};

struct call {
	long number, words[6];
};

struct probe {
	long action;
	struct call call, second;
	void __user *memory;
	long results[6];
};
