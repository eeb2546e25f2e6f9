/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* The arguments of the program that makes vector calls. */
#ifndef ANYCALL_VECTOR_H
#define ANYCALL_VECTOR_H

#include <anycall/program.h>

/* Libraries of different builds share the loaded program, so a change here takes a new name. */
#define VECTOR_NAME "anycall-vector-1"

enum vector_call {
	VECTOR_OPEN,
	VECTOR_CLOSE,
	VECTOR_STAT,
	VECTOR_READ,
};

struct vector_buffer {
	void __user *base;
	uint64_t size;
};

/* The program returns 0, or an error's number. It may stop early, and is then run again. */
struct vector {
	uint32_t call;
	int32_t folder;
	int32_t flags;
	uint32_t mode;
	int64_t offset; /* -1 reads from the file's position */
	uint64_t count, done;
	const void __user *inputs; /* paths, or descriptors */
	void __user *outputs; /* struct stat, or struct vector_buffer */
	int32_t __user *results;
	int32_t error;
	uint32_t reserved;
};

#endif
