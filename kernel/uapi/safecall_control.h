/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
/*
 * Loading safe libraries, through /dev/underpass. Part of underpass.h.
 *
 * A library outlives the session that loaded it, and holds the module.
 */
#ifndef _UAPI_UNDERPASS_SAFECALL_CONTROL_H
#define _UAPI_UNDERPASS_SAFECALL_CONTROL_H

#include "underpass_safecall.h"

#define UP_SAFE_MAX_LIBRARIES	256
#define UP_SAFE_MAX_ENTRIES	256
#define UP_SAFE_MAX_TEXT	(1024 * 1024)
#define UP_SAFE_MAX_IMAGE	(256 * 1024 * 1024)
#define UP_SAFE_MAX_RELOCATIONS	65536
#define UP_SAFE_MAX_RING	2
#define UP_SAFE_MAX_VARIABLES	4096
/* Bytes by which an upgrade's code and constants may exceed those of the first build. */
#define UP_SAFE_MAX_GROWTH	(256 * 1024)
/* Bytes of stack for one call. The module takes the administrator's word for it. */
#define UP_SAFE_MAX_STACK	1024

struct up_safe_entry {
	char name[UP_SAFE_NAME_SIZE];
	__u32 function;		/* offset in the image */
};

/*
 * An image is code up to text_size, constants from the next page on, and data
 * from data_start, which is zero from file_size on. A relocation is the 32-bit
 * offset of a 64-bit word, to which the image's address is added.
 *
 * A name is letters, digits and "_.-". EINVAL and ENOSPC come with a reason,
 * and EEXIST says that the name is taken.
 */
struct up_safe_load {
	__u32 version;		/* UP_SAFE_VERSION */
	__u32 ring;
	__u64 image;
	__u64 entries;
	__u64 relocations;
	__u32 text_size, data_start, file_size, image_size;
	__u32 entry_count, relocation_count;
	char name[UP_SAFE_NAME_SIZE];
	struct up_grants grants;
	__u32 reserved;
	__u32 refused_at;	/* out: offset of an instruction, or UP_SAFE_NOWHERE */
	char reason[UP_REASON_SIZE];	/* out */
};

#define UP_SAFE_NOWHERE		0xffffffffU

/* A library's layout is its variables, in the order of their offsets. */
struct up_safe_variable {
	char name[UP_SAFE_NAME_SIZE];
	__u32 offset, size;	/* from data_start */
	__u64 type;		/* a hash of its type, or 0 if that is not known */
	__u32 pointer_step;	/* its pointers lie at multiples of this; 0 if it has none */
	__u32 reserved;
};

#define UP_SAFE_NEW		0	/* as UP_IOC_SAFE_LOAD */
#define UP_SAFE_ANEW		1	/* as UP_IOC_SAFE_REPLACE */
/*
 * The library of that name gets this code and these constants. It keeps its data,
 * its grants (the request has none), its id and the addresses of its entries. New
 * calls wait meanwhile. ENOENT if there is no such library, EBUSY if a call in it
 * does not end in two seconds, and EINVAL with a reason if the layouts differ.
 */
#define UP_SAFE_UPGRADE		2

struct up_safe_install {
	struct up_safe_load load;
	__u64 variables;
	__u32 variable_count;
	__u32 mode;
};

struct up_safe_unload {
	char name[UP_SAFE_NAME_SIZE];
};

/* The module does not see the calls that the CPU's own JMPS makes. */
struct up_safe_status {
	__u32 position;		/* in: the least to look at; out: where it was found */
	__u32 ring;
	__u64 entries;		/* room for UP_SAFE_MAX_ENTRIES of struct up_safe_entry */
	__u32 entry_count, image_size;
	__u32 broken;		/* a call faulted while it held a lock */
	__u32 reserved;
	__u64 gate_calls, trapped_calls, direct_calls, faults;
	char name[UP_SAFE_NAME_SIZE];
	struct up_grants grants;
};

struct up_safe_instance {
	char name[UP_SAFE_NAME_SIZE];
	__u64 id;		/* out: random, and drawn anew at each load */
};

/* EPERM without CAP_SYS_MODULE. EEXIST if a library has the name. */
#define UP_IOC_SAFE_LOAD	_IOWR(UP_IOC_MAGIC, 0x40, struct up_safe_load)
/* New calls fail at once. The memory goes when the last call in progress has returned. */
#define UP_IOC_SAFE_UNLOAD	_IOW(UP_IOC_MAGIC, 0x41, struct up_safe_unload)
/* ENOENT after the last library. */
#define UP_IOC_SAFE_STATUS	_IOWR(UP_IOC_MAGIC, 0x42, struct up_safe_status)
/* Loads, and in the same step unloads any library of that name. A failure changes nothing. */
#define UP_IOC_SAFE_REPLACE	_IOWR(UP_IOC_MAGIC, 0x43, struct up_safe_load)
/* Tells a library from an earlier or a later one of its name. ENOENT if none is loaded. */
#define UP_IOC_SAFE_INSTANCE	_IOWR(UP_IOC_MAGIC, 0x44, struct up_safe_instance)
/* No call that starts afterwards passes on the old grants. */
#define UP_IOC_SAFE_GRANT	_IOW(UP_IOC_MAGIC, 0x45, struct up_regrant)
/* Loads with a layout, which an upgrade needs of both builds. A refusal changes nothing. */
#define UP_IOC_SAFE_INSTALL	_IOWR(UP_IOC_MAGIC, 0x46, struct up_safe_install)

#endif /* _UAPI_UNDERPASS_SAFECALL_CONTROL_H */
