/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/*
 * Directory iteration, for both builds of <anycall/program.h>. Entries are read a
 * buffer at a time, so no lock is held while the program looks at one and makes calls.
 */
#ifndef ANYCALL_DIRECTORY_H
#define ANYCALL_DIRECTORY_H

/* Set the first three and zero the rest. The buffer needs 280 bytes at least. */
struct anycall_directory {
	int fd;
	uint32_t size;
	char __user *buffer;
	uint32_t position, filled;
};

struct anycall_entry {
	uint64_t inode;
	const char __user *name; /* in the buffer, until the next entry is read */
	uint8_t type; /* DT_REG and the like, or DT_UNKNOWN */
	bool dots; /* it is . or .. */
};

/* The least that getdents64 writes for an entry. */
struct anycall_dirent {
	uint64_t inode;
	int64_t offset;
	uint16_t length;
	uint8_t type;
	char name[5];
};

ANYCALL_INLINE bool anycall_is_dots(const char *name)
{
	return name[0] == '.' && (!name[1] || (name[1] == '.' && !name[2]));
}

/* Gives 1 and the next entry, 0 at the end, or -1 and errno. */
ANYCALL_INLINE int anycall_readdir(struct anycall_directory *directory, struct anycall_entry *entry)
{
	struct anycall_dirent raw;
	char __user *next;

	if (directory->position >= directory->filled) {
		long size = getdents64(directory->fd, directory->buffer, directory->size);

		if (size <= 0)
			return size ? -1 : 0;
		directory->position = 0;
		directory->filled = size;
	}
	next = directory->buffer + directory->position;
	if (anycall_copy_from_user(&raw, next, sizeof(raw)))
		return -1;
	entry->inode = raw.inode;
	entry->name = next + offsetof(struct anycall_dirent, name);
	entry->type = raw.type;
	entry->dots = anycall_is_dots(raw.name);
	directory->position += raw.length;
	return 1;
}

struct anycall_iteration_ {
	struct anycall_directory directory;
	long result;
};

/*
 * ANYCALL_VISITOR(name, int fd, const struct anycall_entry *entry, S *state) { ... }
 * int anycall_iterdents(struct anycall_directory *directory, name, S *state)
 *
 * Calls the visitor for each entry but . and .., with a state as for a loop. Gives 0 at
 * the end, or -1 and errno. Gives 1 if the visitor returned other than 0 or
 * ANYCALL_MAX_STEPS entries have passed, and then goes on if it is called again.
 */
#define ANYCALL_VISITOR(name, ...)                                                           \
	static inline __attribute__((always_inline)) int name(__VA_ARGS__);                  \
	ANYCALL_STEP(name##_step_, uint32_t index __attribute__((unused)),                   \
		     struct anycall_iteration_ *iteration, void *state)                      \
	{                                                                                    \
		struct anycall_entry entry;                                                  \
		int result = anycall_readdir(&iteration->directory, &entry);                 \
                                                                                             \
		iteration->result = result;                                                  \
		return result <= 0 ||                                                        \
		       (!entry.dots && name(iteration->directory.fd, &entry, state));        \
	}                                                                                    \
	static inline __attribute__((always_inline)) int name(__VA_ARGS__)

#define anycall_iterdents(folder, name, state)                                     \
	({                                                                         \
		struct anycall_directory *folder_ = (folder);                      \
		struct anycall_iteration_ iteration_ = { *folder_, 0 };            \
		__auto_type visited_ = (state);                                    \
                                                                                   \
		anycall_forget_(visited_);                                         \
		anycall_loop(ANYCALL_MAX_STEPS, name##_step_, &iteration_, visited_); \
		anycall_forget_(visited_);                                         \
		*folder_ = iteration_.directory;                                   \
		(int)iteration_.result;                                            \
	})

#endif
