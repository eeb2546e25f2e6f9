/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/*
 * libanycall: loads and runs anycall programs. See <anycall/program.h> to write one.
 *
 * A failure gives NULL or -1, sets errno, and leaves a sentence for anycall_error().
 * Any number of threads may run through one handle.
 */
#ifndef ANYCALL_H
#define ANYCALL_H

#include <stddef.h>
#include <sys/stat.h>
#include <sys/types.h>
#include <sys/uio.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

struct anycall;

/* A program that is loaded and granted to the caller. ENODEV, ENOENT or EACCES. */
struct anycall *anycall_open(const char *name);

/*
 * The same, but first loads the object unless that very build is loaded already.
 * Loading takes an administrator, and keeps the grants of the build that it replaces.
 * ENOEXEC if the program is rejected. It stays loaded after the process has ended.
 */
struct anycall *anycall_load(const char *name, const void *object, size_t size);
struct anycall *anycall_load_file(const char *name, const char *path);

/*
 * Runs the program on a block of arguments, which it may change, and stores what it
 * returned. EMSGSIZE if it takes another size, and ESTALE once it has been unloaded.
 */
int anycall_run(struct anycall *program, void *arguments, size_t size, int *result);

void anycall_close(struct anycall *program);
int anycall_unload(const char *name);

/* Why this thread's latest call failed. */
const char *anycall_error(void);

/*
 * Vector calls. Each makes one call for each of count elements, and stores its result,
 * or minus its error's number. With NULL for a program they make plain calls, so the
 * result of anycall_vector() needs no check.
 */
struct anycall *anycall_vector(void);
int anycall_vopen(struct anycall *vector, int folder, const char *const *paths, int flags,
		  mode_t mode, int *results, size_t count);
int anycall_vclose(struct anycall *vector, const int *fds, int *results, size_t count);
int anycall_vstat(struct anycall *vector, int folder, const char *const *paths,
		  struct stat *statuses, int flags, int *results, size_t count);
/* An offset of -1 reads from each file's position. */
int anycall_vread(struct anycall *vector, const int *fds, const struct iovec *buffers, off_t offset,
		  int *results, size_t count);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
