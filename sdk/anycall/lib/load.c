// SPDX-License-Identifier: MIT OR Apache-2.0
/* What takes an administrator: having a program verified, and handing it to the module. */
#include <bpf/libbpf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "internal.h"

#define CONTROL "/dev/underpass"
/* Untouched unless the program is rejected. */
#define ESSAY "Verification failed: "
#define LOG_SIZE (64 << 20)

/* FNV-1a, as in the Rust crate. It tells builds apart, and secures nothing. */
static uint64_t fingerprint(const unsigned char *bytes, size_t size)
{
	uint64_t hash = 0xcbf29ce484222325;

	while (size--)
		hash = (hash ^ *bytes++) * 0x100000001b3;
	return hash;
}

static int open_control(void)
{
	int fd = open(CONTROL, O_RDONLY | O_CLOEXEC);

	if (fd >= 0)
		return fd;
	if (errno == EACCES || errno == EPERM)
		return anycall_fail(EPERM, "only an administrator can load or unload a program");
	if (errno == ENOENT)
		return anycall_fail(ENODEV, "the underpass module is not loaded");
	return anycall_fail(errno, "cannot open " CONTROL ": %m");
}

static void close_quietly(int fd)
{
	int error = errno;

	close(fd);
	errno = error;
}

/* The log ends with the reason and a line of statistics. Source lines start with a semicolon. */
static int reject(char *log, int error)
{
	const char *source = "", *reason = NULL;

	for (char *line; (line = strsep(&log, "\n"));) {
		/* Linux 7.3 goes on to explain at length. */
		if (!strncmp(line, ESSAY, strlen(ESSAY)))
			break;
		if (!strncmp(line, "; ", 2))
			source = line + 2;
		else if (*line && strncmp(line, "processed ", 10))
			reason = line;
	}
	if (!reason)
		return anycall_fail(ENOEXEC, "libbpf cannot load the object: %s", strerror(error));
	return anycall_fail(ENOEXEC, "the verifier rejected the program: %s, at: %s", reason, source);
}

/* Returns the descriptor of the object's program. */
static int verify(struct bpf_object *object)
{
	struct bpf_program *program = bpf_object__next_program(object, NULL);
	char *log;
	int result;

	if (!program || bpf_object__next_program(object, program) ||
	    bpf_program__type(program) != BPF_PROG_TYPE_SYSCALL)
		return anycall_fail(ENOEXEC, "the object must hold exactly one ANYCALL_PROGRAM");
	log = calloc(1, LOG_SIZE);
	if (!log)
		return anycall_fail(ENOMEM, "%m");
	bpf_program__set_log_buf(program, log, LOG_SIZE);
	result = bpf_object__load(object) ? reject(log, errno) : bpf_program__fd(program);
	free(log);
	return result;
}

static int install(int control, struct up_anycall_load *request, const void *bytes, size_t size)
{
	struct bpf_object *object = bpf_object__open_mem(bytes, size, NULL);
	const char *name = request->program.name.text;
	int result, error;

	if (!object)
		return anycall_fail(ENOEXEC, "not a BPF object; make one with `underpass anycall build`");
	request->bpf_fd = verify(object);
	/* With EEXIST, another process has just loaded it. */
	if (request->bpf_fd < 0)
		result = -1;
	else if (!ioctl(control, UP_IOC_ANYCALL_LOAD, request) || errno == EEXIST)
		result = 0;
	else if (errno == ENOEXEC)
		result = anycall_fail(errno, "the module refused %s: %s", name, request->reason);
	else
		result = anycall_fail(errno, "cannot load %s: %m", name);
	error = errno;
	bpf_object__close(object);
	errno = error;
	return result;
}

struct anycall *anycall_load(const char *name, const void *object, size_t size)
{
	struct anycall *program = anycall_open(name);
	uint64_t wanted = fingerprint(object, size);
	struct up_anycall_load request = { .replace = !!program };
	int control, result;

	if (program ? program->description.fingerprint == wanted : errno != ENOENT)
		return program;
	if (program)
		request.program = program->description;
	anycall_close(program);
	anycall_set_name(&request.program.name, name);
	request.program.fingerprint = wanted;

	control = open_control();
	if (control < 0)
		return NULL;
	result = install(control, &request, object, size);
	close_quietly(control);
	program = result ? NULL : anycall_open(name);
	if (!program || program->description.fingerprint == wanted)
		return program;
	anycall_close(program);
	anycall_fail(ESTALE, "another build of %s was loaded meanwhile", name);
	return NULL;
}

struct anycall *anycall_load_file(const char *name, const char *path)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	struct anycall *program = NULL;
	void *object = MAP_FAILED;
	struct stat status;

	if (fd >= 0 && !fstat(fd, &status))
		object = mmap(NULL, status.st_size, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, 0);
	if (object == MAP_FAILED) {
		anycall_fail(errno, "cannot read %s: %m", path);
	} else {
		program = anycall_load(name, object, status.st_size);
		munmap(object, status.st_size);
	}
	if (fd >= 0)
		close_quietly(fd);
	return program;
}

int anycall_unload(const char *name)
{
	struct up_anycall_name request;
	int control, result = 0;

	if (anycall_set_name(&request, name) || (control = open_control()) < 0)
		return -1;
	if (ioctl(control, UP_IOC_ANYCALL_UNLOAD, &request))
		result = errno == ENOENT ? anycall_fail(errno, "no program named %s is loaded", name) :
					   anycall_fail(errno, "cannot unload %s: %m", name);
	close_quietly(control);
	return result;
}
