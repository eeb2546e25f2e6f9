/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/*
 * Walks a tree of folders, in both builds of <anycall/program.h>.
 *
 * A program has no recursion, so the walk is a flat loop over a stack of open folders,
 * as in anycall-du and anycall-find. The buffer starts with the current path. Each open
 * folder's entries follow, and after them a note of where its reading has got to.
 */
#ifndef ANYCALL_TREE_H
#define ANYCALL_TREE_H

#include <anycall/program.h>

/* What a visitor returns. */
enum { ANYCALL_CONTINUE, ANYCALL_SKIP_FOLDER, ANYCALL_STOP };

struct anycall_visit {
	const char __user *path; /* from the root, which it starts with */
	const char __user *name; /* the last part of the path */
	int folder; /* the open folder that has the name */
	uint32_t depth; /* 1 for an entry of the root */
	int error; /* why this folder cannot be entered, or 0 */
	uint8_t type; /* DT_REG and the like; DT_UNKNOWN is never a folder */
};

/* An open folder. All but the descriptor are offsets into the buffer. */
struct anycall_level_ {
	int fd;
	uint32_t path_end, start, position, filled;
};

struct anycall_walk_ {
	char __user *buffer;
	uint32_t size, depth;
	struct anycall_level_ level;
	int result, error;
};

/* getdents64() needs this much for an entry with the longest name. */
#define ANYCALL_LONGEST_ENTRY_ 280
#define ANYCALL_MOST_ENTRY_BYTES_ 32768
#define ANYCALL_NOTE_SIZE_ 24
#define ANYCALL_OPEN_FOLDER_ (O_RDONLY | O_DIRECTORY | O_CLOEXEC)

/* An eighth of the buffer is for the path. */
ANYCALL_INLINE uint32_t anycall_path_room_(const struct anycall_walk_ *walk)
{
	return walk->size / 64 * 8;
}

/* Closes the innermost folder. Returns whether that was the root. */
ANYCALL_INLINE bool anycall_walk_leave_(struct anycall_walk_ *walk)
{
	anycall_syscall(__NR_close, walk->level.fd);
	if (!--walk->depth)
		return true;
	anycall_copy_from_user(&walk->level, walk->buffer + walk->level.start - ANYCALL_NOTE_SIZE_,
			       sizeof(walk->level));
	return false;
}

ANYCALL_INLINE bool anycall_walk_fail_(struct anycall_walk_ *walk, int error)
{
	walk->result = -1;
	walk->error = error;
	return true;
}

/* Reads more of the innermost folder, or leaves it. Returns whether the walk is over. */
ANYCALL_INLINE bool anycall_walk_read_(struct anycall_walk_ *walk)
{
	struct anycall_level_ *level = &walk->level;
	/* Most of the room stays free for the folders further in. */
	uint32_t room = (walk->size - level->start) / 16;
	long size;

	room = room < ANYCALL_LONGEST_ENTRY_ ? ANYCALL_LONGEST_ENTRY_ : room;
	room = room > ANYCALL_MOST_ENTRY_BYTES_ ? ANYCALL_MOST_ENTRY_BYTES_ : room;
	size = anycall_syscall(__NR_getdents64, level->fd, walk->buffer + level->start, room);
	/* A folder that has been removed is at its end. */
	if (!size || size == -ENOENT)
		return anycall_walk_leave_(walk);
	if (size < 0)
		return anycall_walk_fail_(walk, -size);
	level->position = level->start;
	level->filled = level->start + size;
	return false;
}

/*
 * Describes the next entry, and opens it as `inner` if it is a folder. Returns false for
 * one that is not to be visited, and then the walk may have failed.
 */
ANYCALL_INLINE bool anycall_walk_next_(struct anycall_walk_ *walk, struct anycall_visit *visit,
				       struct anycall_level_ *inner)
{
	struct anycall_level_ *level = &walk->level;
	char __user *entry = walk->buffer + level->position;
	char __user *name = entry + offsetof(struct anycall_dirent, name);
	struct anycall_dirent raw;
	int length;

	if (anycall_copy_from_user(&raw, entry, sizeof(raw)))
		return !anycall_walk_fail_(walk, EFAULT);
	level->position += raw.length;
	if (anycall_is_dots(raw.name))
		return false;
	length = snprintf(walk->buffer + level->path_end, anycall_path_room_(walk) - level->path_end,
			  "/%s", name);
	if (level->path_end + length >= anycall_path_room_(walk))
		return !anycall_walk_fail_(walk, ENAMETOOLONG);

	*visit = (struct anycall_visit){ walk->buffer, name, level->fd, walk->depth, 0, raw.type };
	*inner = (struct anycall_level_){ -1, level->path_end + length,
					  level->filled + ANYCALL_NOTE_SIZE_, 0, 0 };
	if (raw.type != DT_DIR && raw.type != DT_UNKNOWN)
		return true;
	inner->fd = anycall_syscall(__NR_openat, level->fd, name, ANYCALL_OPEN_FOLDER_ | O_NOFOLLOW);
	if (inner->fd == -ENOTDIR && raw.type == DT_UNKNOWN)
		return true;
	visit->type = DT_DIR;
	if (inner->fd >= 0 && inner->start + ANYCALL_LONGEST_ENTRY_ > walk->size) {
		anycall_syscall(__NR_close, inner->fd);
		inner->fd = -ENOBUFS;
	}
	visit->error = inner->fd < 0 ? -inner->fd : 0;
	return true;
}

/* Does what the visitor has asked for. Returns whether the walk is over. */
ANYCALL_INLINE bool anycall_walk_obey_(struct anycall_walk_ *walk, const struct anycall_level_ *inner,
				       int verdict)
{
	if (inner->fd >= 0 && verdict == ANYCALL_CONTINUE) {
		anycall_copy_to_user(walk->buffer + walk->level.filled, &walk->level,
				     sizeof(walk->level));
		walk->level = *inner;
		walk->depth++;
	} else if (inner->fd >= 0) {
		anycall_syscall(__NR_close, inner->fd);
	}
	walk->result = verdict == ANYCALL_STOP;
	return walk->result;
}

ANYCALL_STEP(anycall_walk_abandon_, uint32_t index __attribute__((unused)),
	     struct anycall_walk_ *walk, void *fixed __attribute__((unused)))
{
	return !walk->depth || anycall_walk_leave_(walk);
}

/* Opens the root, whose path has `length` bytes and is in the buffer. */
ANYCALL_INLINE bool anycall_walk_start_(struct anycall_walk_ *walk, int length)
{
	if (length < 0)
		return !anycall_walk_fail_(walk, EFAULT);
	if ((uint32_t)length >= anycall_path_room_(walk))
		return !anycall_walk_fail_(walk, ENAMETOOLONG);
	if (anycall_path_room_(walk) + ANYCALL_LONGEST_ENTRY_ > walk->size)
		return !anycall_walk_fail_(walk, EINVAL);
	walk->level.fd = anycall_syscall(__NR_openat, AT_FDCWD, walk->buffer, ANYCALL_OPEN_FOLDER_);
	if (walk->level.fd < 0)
		return !anycall_walk_fail_(walk, -walk->level.fd);
	walk->level.path_end = length - (anycall_peek(walk->buffer + length - 1) == '/');
	walk->level.start = anycall_path_room_(walk);
	walk->depth = 1;
	return true;
}

ANYCALL_INLINE int anycall_walk_finish_(struct anycall_walk_ *walk)
{
	if (walk->depth && !walk->result)
		anycall_walk_fail_(walk, E2BIG);
	anycall_loop(ANYCALL_MAX_STEPS, anycall_walk_abandon_, walk, NULL);
	if (walk->result < 0)
		errno = walk->error;
	return walk->result;
}

/*
 * ANYCALL_TREE_VISITOR(name, const struct anycall_visit *visit, S *state) { ... }
 * int anycall_walk(const char *root, void __user *buffer, size_t size, name, S *state)
 *
 * Calls the visitor for everything below the root, a folder before its entries, with a
 * state as for a loop. It follows no symbolic link but the root. Gives 0 at the end, 1 if
 * the visitor stopped it, or -1 and errno. It leaves nothing open.
 *
 * The buffer may be anycall_scratch(). That has room for paths of 1,023 bytes, and for at
 * least 20 levels. A longer path ends the walk with ENAMETOOLONG, and a folder that is too
 * deep is visited with the error ENOBUFS. After ANYCALL_MAX_STEPS steps it gives E2BIG.
 */
#define ANYCALL_TREE_VISITOR(name, ...)                                       \
	static inline __attribute__((always_inline)) int name(__VA_ARGS__);   \
	ANYCALL_STEP(name##_step_, uint32_t index __attribute__((unused)),    \
		     struct anycall_walk_ *walk, void *state)                 \
	{                                                                     \
		struct anycall_level_ inner;                                  \
		struct anycall_visit visit;                                   \
                                                                              \
		if (walk->level.position >= walk->level.filled)               \
			return anycall_walk_read_(walk);                      \
		if (!anycall_walk_next_(walk, &visit, &inner))                \
			return walk->result;                                  \
		return anycall_walk_obey_(walk, &inner, name(&visit, state)); \
	}                                                                     \
	static inline __attribute__((always_inline)) int name(__VA_ARGS__)

#define anycall_walk(root, memory, memory_size, name, state)                                  \
	({                                                                                    \
		struct anycall_walk_ walk_ = { .buffer = (memory), .size = (memory_size) };   \
		__auto_type visited_ = (state);                                               \
		int length_ = snprintf(walk_.buffer, anycall_path_room_(&walk_), "%s", root); \
                                                                                              \
		anycall_forget_(visited_);                                                    \
		if (anycall_walk_start_(&walk_, length_))                                     \
			anycall_loop(ANYCALL_MAX_STEPS, name##_step_, &walk_, visited_);      \
		anycall_forget_(visited_);                                                    \
		anycall_walk_finish_(&walk_);                                                 \
	})

#endif
