/* What the program and its caller share. */
#include <anycall/program.h>

struct sizes {
	const char __user *const __user *paths;
	uint64_t count;
	uint64_t bytes, failures;
};
