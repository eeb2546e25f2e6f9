/* What drive_kfuncs.c can ask of kfuncs.c. */
#pragma once

#include <anycall/program.h>

/*
 * The kinds of argument, each of which build.sh makes into a program. Up to NO_BUFFER they are
 * buffers. An unchecked one may be NULL. The verifier has to refuse those after SIZE_ZERO.
 */
#define KINDS(X)             \
	X(STACK)             \
	X(ARGUMENTS)         \
	X(CONTEXT)           \
	X(ERRNO)             \
	X(GLOBAL)            \
	X(ELEMENT)           \
	X(MAPPED)            \
	X(UNCHECKED_ELEMENT) \
	X(UNCHECKED_ERRNO)   \
	X(UNCHECKED_MAPPED)  \
	X(NO_BUFFER)         \
	X(SCALARS)           \
	X(HANDLE)            \
	X(SIZE_ZERO)         \
	X(CONSTANT_BUFFER)   \
	X(READ_ONLY_BUFFER)  \
	X(HANDLE_AS_BUFFER)  \
	X(MAP_AS_BUFFER)     \
	X(SCALAR_AS_BUFFER)  \
	X(UNCHECKED_HANDLE)  \
	X(MOVED_HANDLE)      \
	X(STACK_AS_HANDLE)   \
	X(BYTES_AS_HANDLE)

#define ENUMERATOR(kind) kind,
enum kind { KINDS(ENUMERATOR) };

enum kfunc { COPY_IN, COPY_OUT, STRING_IN, SYSCALL6, FORGET, BUFFER_KFUNCS };

#define BUFFER_SIZE 64
#define MAX_OFFSET 7
/* The sizes that HANDLE asks of a mapping. The verifier needs them constant. */
#define SMALL_VIEW 1
#define LARGE_VIEW 4097

struct trial {
	uint8_t block[BUFFER_SIZE]; /* the buffer itself, for ARGUMENTS and CONTEXT */
	uint8_t bytes[BUFFER_SIZE]; /* what the buffer holds, before and after */
	uint64_t kfunc, offset, size, address, number;
	uint64_t mapped; /* where a mapped buffer lies */
	uint64_t is_null; /* an unchecked buffer is to be NULL */
	long results[4];
};
