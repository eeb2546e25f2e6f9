/*
 * What a walk of a tree shares with its caller, who owns all of it.
 *
 * A run goes on until the records are full, the levels are used up, or the lowest
 * level has ended. The caller then takes the records, makes room, and runs it again.
 */
#ifndef WALK_H
#define WALK_H

#include <anycall/program.h>

#define WALK_LEVELS 16
#define WALK_LEVEL_BYTES 4096
#define WALK_ENTRY_BYTES (WALK_LEVELS * WALK_LEVEL_BYTES)
#define WALK_RECORD_BYTES (128 * 1024)
#define WALK_MAX_MAGIC 256

/* The type of an entry that the caller wrote, whose name is a path that the user gave. */
#define WALK_LISTED 255
#define WALK_MAX_TAIL 4104
#define WALK_EMPTY (-1)

enum walk_state {
	WALK_GOING,
	WALK_CRAMPED, /* out of levels or descriptors */
	WALK_ENDED, /* the lowest level, whose descriptor is still open */
};

enum walk_kind {
	WALK_NOTHING,
	WALK_FILE,
	WALK_FAILED,
	WALK_ENTER, /* with an error, the folder could not be opened and is not left */
	WALK_LEAVE,
	WALK_NAME, /* a file of which only the type is known, in a brief record */
};

enum walk_measure {
	WALK_BLOCKS,
	WALK_BYTES,
	WALK_INODES,
};

/*
 * All but WALK_LEAVE go on with the entry's tail: its bytes from the field "length" on.
 * A brief record has only the fields before the device, so that a run can hold many more.
 */
struct walk_record {
	uint16_t tail;
	uint8_t kind;
	uint8_t linked;
	uint16_t mode, has_status; /* for find; without a status, the mode has only the type */
	uint64_t device, inode, amount;
	uint64_t unrecorded; /* on entering and leaving: the amount of the files that had no record */
	int32_t error;
	/* For find. */
	int32_t emptiness; /* WALK_EMPTY, 0, or the error's number */
	int64_t seconds;
	uint32_t nanoseconds, user;
};

struct walk_level {
	int32_t fd;
	uint32_t position, filled; /* offsets into the entries */
	uint32_t ended; /* read no more */
};

struct walk_settings {
	/* For du. */
	uint32_t measure;
	uint32_t one_device;
	uint64_t device;
	uint64_t recorded_depth; /* each file down to here gets a record */
	/* For find, with the device above. */
	uint64_t max_depth;
	uint64_t status_depth; /* each file from here on down gets its status */
	uint32_t probes_folders; /* find out whether each is empty */
	uint32_t stops_in_folders; /* so that the caller can leave one unread */
	/* For magic. */
	uint64_t offset, size;
	uint64_t magic[WALK_MAX_MAGIC / 8]; /* padded with zeros */
};

struct walk {
	uint32_t state, depth, used, reserved;
	uint64_t outer_depth; /* the levels that the caller has set aside */
	uint64_t unrecorded;
	struct walk_settings settings;
	struct stat status;
	uint64_t content[WALK_MAX_MAGIC / 8];
	struct walk_level levels[WALK_LEVELS];
	uint8_t entries[WALK_ENTRY_BYTES];
	uint8_t records[WALK_RECORD_BYTES];
};

/* A program returns 0, or the error's number if it cannot map the walk. */
struct walk_arguments {
	struct walk __user *walk;
};

#endif
