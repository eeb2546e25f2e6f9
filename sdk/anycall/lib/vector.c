// SPDX-License-Identifier: MIT OR Apache-2.0
/* One call for each element of an array. Built for BPF, and natively to fall back on. */
#include "vector.h"

/* A handler waits for no more calls than this. */
#define CALLS_PER_RUN 1024

ANYCALL_INLINE int with_path(struct vector *vector, uint64_t i, int32_t *result)
{
	const char __user *path;

	if (anycall_copy_from_user(&path, (const uint64_t __user *)vector->inputs + i, sizeof(path)))
		return -1;
	if (vector->call == VECTOR_OPEN)
		*result = anycall_syscall(__NR_openat, vector->folder, path, vector->flags,
					  vector->mode);
	else
		*result = anycall_syscall(__NR_newfstatat, vector->folder, path,
					  (struct stat __user *)vector->outputs + i, vector->flags);
	return 0;
}

ANYCALL_INLINE int with_descriptor(struct vector *vector, uint64_t i, int32_t *result)
{
	struct vector_buffer buffer;
	int fd;

	if (anycall_copy_from_user(&fd, (const int __user *)vector->inputs + i, sizeof(fd)))
		return -1;
	if (vector->call == VECTOR_CLOSE) {
		*result = anycall_syscall(__NR_close, fd);
		return 0;
	}
	if (anycall_copy_from_user(&buffer, (struct vector_buffer __user *)vector->outputs + i,
				   sizeof(buffer)))
		return -1;
	*result = anycall_syscall(vector->offset == -1 ? __NR_read : __NR_pread64, fd, buffer.base,
				  buffer.size, vector->offset);
	return 0;
}

ANYCALL_STEP(call_next, uint32_t index __attribute__((unused)), struct vector *vector,
	     void *fixed __attribute__((unused)))
{
	bool takes_path = vector->call == VECTOR_OPEN || vector->call == VECTOR_STAT;
	uint64_t i = vector->done;
	int32_t result;

	if (takes_path ? with_path(vector, i, &result) : with_descriptor(vector, i, &result))
		return vector->error = EFAULT;
	if (anycall_copy_to_user(vector->results + i, &result, sizeof(result))) {
		/* The caller would never learn of it. */
		if (vector->call == VECTOR_OPEN && result >= 0)
			close(result);
		return vector->error = EFAULT;
	}
	vector->done = i + 1;
	/* Until the handler has run, every later call that blocks would fail too. */
	return result == -EINTR;
}

ANYCALL_PROGRAM(anycall_vector_program, struct vector, vector)
{
	uint64_t left = vector->count - vector->done;

	if (vector->call > VECTOR_READ || vector->done > vector->count)
		return EINVAL;
	anycall_loop(left < CALLS_PER_RUN ? left : CALLS_PER_RUN, call_next, vector, NULL);
	return vector->error;
}
