// SPDX-License-Identifier: MIT OR Apache-2.0
/* What needs no privilege: opening a loaded program, and running it. */
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "internal.h"

#define DEVICE "/dev/underpass-anycall"
#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-"

static _Thread_local char message[512];

int anycall_fail(int error, const char *format, ...)
{
	va_list arguments;

	errno = error;
	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);
	errno = error;
	return -1;
}

const char *anycall_error(void)
{
	return message;
}

int anycall_set_name(struct up_anycall_name *to, const char *name)
{
	size_t length = strspn(name, NAME_CHARACTERS);

	if (!length || name[length] || length >= sizeof(to->text))
		return anycall_fail(EINVAL, "a name is 1 to %zu letters, digits, dots, dashes or %s",
				    sizeof(to->text) - 1, "underscores");
	memset(to, 0, sizeof(*to));
	memcpy(to->text, name, length);
	return 0;
}

static int bind_program(struct anycall *program, const char *name)
{
	struct up_anycall_status status;

	if (anycall_set_name(&program->description.name, name))
		return -1;
	program->fd = open(DEVICE, O_RDONLY | O_CLOEXEC);
	if (program->fd < 0 && (errno == ENOENT || errno == ENODEV || errno == ENXIO))
		return anycall_fail(ENODEV, "the underpass module is not loaded");
	if (program->fd < 0 || ioctl(program->fd, UP_IOC_ANYCALL_STATUS, &status))
		return anycall_fail(errno, "cannot use " DEVICE ": %m");
	if (status.version != UP_ANYCALL_VERSION)
		return anycall_fail(ENODEV, "the module speaks version %u and this library %u",
				    status.version, UP_ANYCALL_VERSION);
	if (status.reason[0])
		return anycall_fail(ENODEV, "anycall is unavailable: %s", status.reason);
	if (!ioctl(program->fd, UP_IOC_ANYCALL_BIND, &program->description))
		return 0;
	if (errno == ENOENT)
		return anycall_fail(ENOENT, "no program named %s is loaded", name);
	if (errno == EACCES)
		return anycall_fail(EACCES, "%s is not granted to this user", name);
	return anycall_fail(errno, "cannot open %s: %m", name);
}

struct anycall *anycall_open(const char *name)
{
	struct anycall *program = calloc(1, sizeof(*program));

	if (!program) {
		anycall_fail(ENOMEM, "%m");
		return NULL;
	}
	program->fd = -1;
	if (!bind_program(program, name))
		return program;
	anycall_close(program);
	return NULL;
}

void anycall_close(struct anycall *program)
{
	int error = errno;

	if (program && program->fd >= 0)
		close(program->fd);
	free(program);
	errno = error;
}

int anycall_run(struct anycall *program, void *arguments, size_t size, int *result)
{
	uint64_t scratch[UP_ANYCALL_SCRATCH_SIZE / sizeof(uint64_t)];
	struct up_anycall_run run = {
		.arguments = (uintptr_t)arguments,
		.scratch = (uintptr_t)scratch,
		.size = size < UINT32_MAX ? size : UINT32_MAX,
	};
	const char *name = program->description.name.text;

	if (!ioctl(program->fd, UP_IOC_ANYCALL_RUN, &run)) {
		if (result)
			*result = run.result;
		return 0;
	}
	if (errno == EMSGSIZE)
		return anycall_fail(errno, "%s does not take %zu bytes of arguments", name, size);
	if (errno == ESTALE)
		return anycall_fail(errno, "%s has been unloaded or replaced; open it again", name);
	return anycall_fail(errno, "cannot run %s: %m", name);
}
