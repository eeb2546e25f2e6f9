/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/*
 * What the BPF build of <anycall/program.h> lacks of the C library. A use of one
 * fails to compile, and the message says what to use instead.
 */
#ifndef ANYCALL_MISSING_H
#define ANYCALL_MISSING_H

#define ANYCALL_MISSING_(advice) __attribute__((unavailable(advice))) extern void

ANYCALL_MISSING_("a program has no heap; use the arguments, anycall_scratch() or memory that the caller gives")
	*malloc(), *calloc(), *realloc(), *free(), *strdup(), *strndup(), *asprintf(), *mmap(),
	*munmap();

ANYCALL_MISSING_("a program cannot leave its run early; return from ANYCALL_PROGRAM")
	*exit(), *_exit(), *abort();

ANYCALL_MISSING_("a program cannot start a process or a thread; leave that to its caller")
	*fork(), *vfork(), *execve(), *execv(), *execvp(), *execl(), *execlp(), *system(),
	*popen(), *pthread_create();

ANYCALL_MISSING_("a program has no buffered streams; use open(), read() and dprintf()")
	*fopen(), *fdopen(), *fclose(), *fgets(), *fread(), *fwrite(), *getline(), *getchar();

ANYCALL_MISSING_("use strtol() and strchr()")
	*sscanf(), *fscanf(), *scanf(), *strtok(), *strtok_r();

ANYCALL_MISSING_("use anycall_iterdents() or anycall_walk()")
	*opendir(), *fdopendir(), *readdir(), *closedir(), *nftw();

#endif
