// SPDX-License-Identifier: MIT OR Apache-2.0
/* The vector calls: runs vector.c in the kernel where it can, and natively where not. */
#include "internal.h"
#include "vector.h"

int anycall_vector_program(struct vector *vector);

extern const char anycall_vector_start[] __attribute__((visibility("hidden")));
extern const char anycall_vector_end[] __attribute__((visibility("hidden")));

__asm__(".pushsection .rodata\n"
	".balign 8\n"
	"anycall_vector_start: .incbin \"" VECTOR_OBJECT "\"\n"
	"anycall_vector_end:\n"
	".popsection");

_Static_assert(sizeof(struct vector_buffer) == sizeof(struct iovec), "an iovec is passed as it is");

struct anycall *anycall_vector(void)
{
	struct anycall *program = anycall_open(VECTOR_NAME);

	if (program || errno != ENOENT)
		return program;
	program = anycall_load(VECTOR_NAME, anycall_vector_start,
			       anycall_vector_end - anycall_vector_start);
	/* Another library's build will do as well. */
	return program || errno != ESTALE ? program : anycall_open(VECTOR_NAME);
}

static int call_all(struct anycall *program, struct vector vector)
{
	while (vector.done < vector.count) {
		int error = 0;

		if (!program) {
			error = anycall_vector_program(&vector);
		} else if (anycall_run(program, &vector, sizeof(vector), &error)) {
			if (errno != ESTALE)
				return -1;
			program = NULL;
		}
		if (error)
			return anycall_fail(error, "element %lu of a vector: %m", vector.done);
	}
	return 0;
}

int anycall_vopen(struct anycall *vector, int folder, const char *const *paths, int flags,
		  mode_t mode, int *results, size_t count)
{
	return call_all(vector, (struct vector){ .call = VECTOR_OPEN, .folder = folder,
						 .inputs = paths, .flags = flags, .mode = mode,
						 .results = results, .count = count });
}

int anycall_vclose(struct anycall *vector, const int *fds, int *results, size_t count)
{
	return call_all(vector, (struct vector){ .call = VECTOR_CLOSE, .inputs = fds,
						 .results = results, .count = count });
}

int anycall_vstat(struct anycall *vector, int folder, const char *const *paths,
		  struct stat *statuses, int flags, int *results, size_t count)
{
	return call_all(vector, (struct vector){ .call = VECTOR_STAT, .folder = folder,
						 .inputs = paths, .outputs = statuses,
						 .flags = flags, .results = results,
						 .count = count });
}

int anycall_vread(struct anycall *vector, const int *fds, const struct iovec *buffers, off_t offset,
		  int *results, size_t count)
{
	return call_all(vector, (struct vector){ .call = VECTOR_READ, .inputs = fds,
						 .outputs = (void *)buffers, .offset = offset,
						 .results = results, .count = count });
}
