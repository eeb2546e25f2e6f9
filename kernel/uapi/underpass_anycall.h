/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
/*
 * anycall: BPF programs that make system calls. Include underpass.h, not this.
 *
 * An administrator has the kernel verify a BPF_PROG_TYPE_SYSCALL program, and
 * hands it to the module under a name, through /dev/underpass. Anyone may open
 * /dev/underpass-anycall, bind the descriptor to a program that is granted to
 * them, and run it. That device installs nothing.
 *
 * Grants are checked at binding, so a bound descriptor can be passed on. Its
 * runs have the credentials of whoever makes them. Unloading or replacing the
 * program makes the descriptor stale. When a grant is taken away, each
 * descriptor is checked again, against whoever bound it.
 */
#ifndef _UAPI_UNDERPASS_ANYCALL_H
#define _UAPI_UNDERPASS_ANYCALL_H

#define UP_ANYCALL_VERSION		1

#define UP_ANYCALL_NAME_SIZE		64		/* with at least one NUL */
#define UP_ANYCALL_REASON_SIZE		192
#define UP_ANYCALL_MAX_PROGRAMS		1024
#define UP_ANYCALL_MAX_ARGUMENTS	65536		/* bytes in the argument block */
#define UP_ANYCALL_MAX_MAPPING		(64 << 20)	/* bytes in a mapping */
#define UP_ANYCALL_SCRATCH_SIZE		16384

/* Users other than the administrator may share the program's writable globals. */
#define UP_ANYCALL_SHARED_STATE		1

/* Of letters, digits, dots, dashes and underscores, and padded with NULs. */
struct up_anycall_name {
	char text[UP_ANYCALL_NAME_SIZE];
};

struct up_anycall_program {
	struct up_anycall_name name;
	__u64 fingerprint;	/* the loader's, to tell one build from another */
	__u64 runs;		/* out */
	__u32 flags;
	__u32 reserved;
	struct up_grants grants;
};

struct up_anycall_load {
	struct up_anycall_program program;
	__s32 bpf_fd;
	__u32 replace;				/* 0 or 1 */
	char reason[UP_ANYCALL_REASON_SIZE];	/* out, with ENOEXEC */
};

struct up_anycall_status {
	__u32 version;				/* UP_ANYCALL_VERSION */
	char reason[UP_ANYCALL_REASON_SIZE];	/* why nothing can be loaded, or empty */
};

struct up_anycall_run {
	__u64 arguments;	/* copied in before the run, and out after it */
	__u64 scratch;		/* UP_ANYCALL_SCRATCH_SIZE bytes that the program may overwrite */
	__u32 size;		/* of the arguments */
	__s32 result;		/* out: what the program returned */
};

/*
 * On /dev/underpass. Loading gives ENOEXEC for a program that the module will
 * not run, EEXIST for a name in use, and ENOSPC past the limit.
 */
#define UP_IOC_ANYCALL_LOAD	_IOWR(UP_IOC_MAGIC, 0x20, struct up_anycall_load)
#define UP_IOC_ANYCALL_UNLOAD	_IOW(UP_IOC_MAGIC, 0x21, struct up_anycall_name)
/* ENOEXEC if it would publish writable globals without UP_ANYCALL_SHARED_STATE. */
#define UP_IOC_ANYCALL_GRANT	_IOW(UP_IOC_MAGIC, 0x22, struct up_regrant)

/* On /dev/underpass-anycall. */
#define UP_IOC_ANYCALL_STATUS	_IOR(UP_IOC_MAGIC, 0x28, struct up_anycall_status)
/* Describes the caller's first program whose name sorts after the given one, or gives ENOENT. */
#define UP_IOC_ANYCALL_NEXT	_IOWR(UP_IOC_MAGIC, 0x29, struct up_anycall_program)
/* Takes a name and describes the program. ENOENT, EACCES, or EISCONN if bound already. */
#define UP_IOC_ANYCALL_BIND	_IOWR(UP_IOC_MAGIC, 0x2a, struct up_anycall_program)
/* ENOTCONN if not bound, ESTALE, EACCES, or EMSGSIZE for another size of arguments. */
#define UP_IOC_ANYCALL_RUN	_IOWR(UP_IOC_MAGIC, 0x2b, struct up_anycall_run)

#endif /* _UAPI_UNDERPASS_ANYCALL_H */
