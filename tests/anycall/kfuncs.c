/* Passes the module's functions one KIND of argument, with the values that the driver chooses. */
#include "kfuncs.h"

struct {
	int (*type)[2];
	int (*max_entries)[1];
	uint32_t *key;
	uint8_t (*value)[BUFFER_SIZE];
} table __attribute__((section(".maps"), used));

static uint8_t global[BUFFER_SIZE];
static const volatile uint8_t constant[BUFFER_SIZE] = { 1 };

ANYCALL_INLINE void copy(volatile uint8_t *to, const volatile uint8_t *from, int size)
{
#pragma unroll
	for (int i = 0; i < size; i++)
		to[i] = from[i];
}

ANYCALL_INLINE void call(struct trial *trial, void *buffer, uint64_t limit)
{
	uint64_t size = trial->size, address = trial->address;
	long *result = trial->results;

	anycall_opaque(size);
	if (size > limit)
		return;
	anycall_opaque(size);
	if (trial->kfunc == COPY_IN)
		*result = up_anycall_copy_in(buffer, size, address);
	else if (trial->kfunc == COPY_OUT)
		*result = up_anycall_copy_out(buffer, size, address);
	else if (trial->kfunc == STRING_IN)
		*result = up_anycall_string_in(buffer, size, address);
	else if (trial->kfunc == SYSCALL6)
		*result = up_anycall_syscall6(buffer, size, trial->number);
	else
		up_anycall_forget(buffer, size);
}

/* `passed` is what the function gets. `buffer` is the same memory, or NULL if there is none. */
ANYCALL_INLINE void call_on(struct trial *trial, void *passed, uint64_t limit, uint8_t *buffer,
			    int size)
{
	if (buffer)
		copy(buffer, trial->bytes, size);
	call(trial, passed, limit);
	if (buffer)
		copy(trial->bytes, buffer, size);
}

ANYCALL_INLINE void call_within(struct trial *trial, uint8_t *buffer)
{
	uint64_t offset = trial->offset & MAX_OFFSET;

	/* Or the compiler would add it to an aligned pointer with an "or". */
	anycall_opaque(offset);
	if (buffer)
		call_on(trial, buffer + offset, BUFFER_SIZE - MAX_OFFSET, buffer, BUFFER_SIZE);
}

ANYCALL_INLINE uint8_t *element(uint32_t key)
{
	void *(*const lookup)(void *, const void *) = (void *)1;

	return lookup(&table, &key);
}

ANYCALL_INLINE void with_mapping(struct trial *trial)
{
	/* A mapping that is too short has no bytes of this size. */
	struct up_anycall_mapping *handle =
		up_anycall_map(trial->mapped, BUFFER_SIZE - trial->is_null, true);

	if (!handle)
		return;
	if (KIND == MAPPED)
		call_within(trial, up_anycall_writable(handle, BUFFER_SIZE));
	if (KIND == UNCHECKED_MAPPED)
		call_on(trial, up_anycall_writable(handle, BUFFER_SIZE), BUFFER_SIZE,
			up_anycall_writable(handle, BUFFER_SIZE), BUFFER_SIZE);
	if (KIND == READ_ONLY_BUFFER)
		call(trial, up_anycall_readable(handle, BUFFER_SIZE), BUFFER_SIZE);
	if (KIND == HANDLE_AS_BUFFER)
		call(trial, handle, sizeof(*handle));
	if (KIND == MOVED_HANDLE)
		up_anycall_writable(handle + 1, 1);
	if (KIND == BYTES_AS_HANDLE)
		up_anycall_writable((void *)up_anycall_writable(handle, BUFFER_SIZE), 1);
	up_anycall_unmap(handle);
}

ANYCALL_INLINE long byte_at(const volatile uint8_t *bytes, int index)
{
	return bytes ? bytes[index] : -1;
}

ANYCALL_INLINE void view(struct trial *trial)
{
	struct up_anycall_mapping *handle =
		up_anycall_map(trial->address, trial->size, trial->number);

	if (KIND != UNCHECKED_HANDLE && !handle) {
		trial->results[0] = -1000 - errno;
		return;
	}
	trial->results[0] = byte_at(up_anycall_readable(handle, SMALL_VIEW), SMALL_VIEW - 1);
	trial->results[1] = byte_at(up_anycall_writable(handle, SMALL_VIEW), SMALL_VIEW - 1);
	trial->results[2] = byte_at(up_anycall_readable(handle, LARGE_VIEW), LARGE_VIEW - 1);
	trial->results[3] = byte_at(up_anycall_writable(handle, UINT32_MAX), 0);
	up_anycall_unmap(handle);
}

ANYCALL_INLINE void scalars(struct trial *trial)
{
	trial->results[0] = up_anycall_string_length(trial->address, trial->size);
	trial->results[1] = up_anycall_syscall4(trial->address, trial->size, trial->offset,
						trial->mapped, trial->number);
	trial->results[2] = up_anycall_signal_pending();
	trial->results[3] = up_anycall_scratch() && !up_anycall_errno(UINT32_MAX);
}

ANYCALL_INLINE void run(struct trial *trial, void *context)
{
	uint8_t stack[BUFFER_SIZE] __attribute__((aligned(8))) = { 0 };
	uint8_t *error = up_anycall_errno(sizeof(int));

	switch (KIND) {
	case STACK:
		return call_within(trial, stack);
	case ARGUMENTS:
		return call_within(trial, trial->block);
	case CONTEXT:
		return call_on(trial, context, BUFFER_SIZE, trial->block, BUFFER_SIZE);
	case ERRNO:
		if (error)
			call_on(trial, error, sizeof(int), error, sizeof(int));
		return;
	case GLOBAL:
		return call_within(trial, global);
	case ELEMENT:
		return call_within(trial, element(0));
	case UNCHECKED_ELEMENT:
		return call_on(trial, element(trial->is_null), BUFFER_SIZE, element(trial->is_null),
			       BUFFER_SIZE);
	case UNCHECKED_ERRNO:
		if (trial->is_null)
			return call(trial, up_anycall_errno(BUFFER_SIZE), sizeof(int));
		return call_on(trial, up_anycall_errno(sizeof(int)), sizeof(int), error, sizeof(int));
	case NO_BUFFER:
		return call(trial, NULL, 0);
	case SCALARS:
		return scalars(trial);
	case HANDLE:
	case UNCHECKED_HANDLE:
		return view(trial);
	case CONSTANT_BUFFER:
		return call(trial, (void *)constant, BUFFER_SIZE);
	case MAP_AS_BUFFER:
		return call(trial, &table, BUFFER_SIZE);
	case SCALAR_AS_BUFFER:
		return call(trial, (void *)trial->mapped, BUFFER_SIZE);
	case STACK_AS_HANDLE:
		up_anycall_writable((void *)stack, 1);
		return;
	default:
		return with_mapping(trial);
	}
}

char terms[] __attribute__((section("license"), used)) = "GPL";

/* Not ANYCALL_PROGRAM, which hides the context. */
__attribute__((section("syscall"), used)) int kfuncs(void *context)
{
	struct trial *trial;

	anycall_describe_kfuncs_();
	if (KIND == SIZE_ZERO)
		return byte_at(up_anycall_arguments(0), 0);
	trial = (void *)up_anycall_arguments(sizeof(*trial));
	if (trial)
		run(trial, context);
	return 0;
}
