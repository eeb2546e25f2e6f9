/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* The parsing of numbers, for the BPF build of <anycall/program.h>. */
#ifndef ANYCALL_STDLIB_H
#define ANYCALL_STDLIB_H

enum { EXIT_SUCCESS, EXIT_FAILURE };

/* `end` is NULL, or points to the same kind of pointer as `text` is. */
#define ANYCALL_PARSE_(text, end, base, is_signed)                                               \
	({                                                                                       \
		__auto_type digits_ = (text);                                                    \
		__typeof__(anycall_at_(digits_, 0, 0)) *end_ = (end);                            \
		uint64_t taken_ = 0;                                                             \
		uint64_t number_ = up_anycall_parse(&taken_, sizeof(taken_),                     \
						    anycall_address_(digits_), base, is_signed); \
		if (end_)                                                                        \
			*end_ = anycall_at_(digits_, ANYCALL_SIZE_(text), taken_ & INT64_MAX);   \
		number_;                                                                         \
	})

#define strtol(text, end, base) ((long)ANYCALL_PARSE_(text, end, base, true))
#define strtoll(text, end, base) ((long long)ANYCALL_PARSE_(text, end, base, true))
#define strtoul(text, end, base) ((unsigned long)ANYCALL_PARSE_(text, end, base, false))
#define strtoull(text, end, base) ((unsigned long long)ANYCALL_PARSE_(text, end, base, false))
#define atoi(text) ((int)strtol(text, NULL, 10))
#define atol(text) strtol(text, NULL, 10)
#define atoll(text) strtoll(text, NULL, 10)

#define abs(number) __builtin_abs(number)
#define labs(number) __builtin_labs(number)

#endif
