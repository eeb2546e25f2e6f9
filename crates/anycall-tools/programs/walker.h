/* The walk itself: a flat loop over a stack of open folders. Its includer defines examine(). */
#include "walk.h"

#define TAIL offsetof(struct anycall_dirent, length)
#define SHORT_TAIL_WORDS 4
#define STEPS_PER_SIGNAL_CHECK 256

/* An entry, as the program and as its calls address things. */
struct visit {
	struct walk *walk;
	struct walk __user *user;
	struct walk_record *record;
	const struct anycall_dirent *entry;
	const char __user *name;
	int folder;
};

/* Gives the kind of record that the entry calls for, and fills in what belongs to that kind. */
static inline __attribute__((always_inline)) enum walk_kind examine(const struct visit *visit);

ANYCALL_INLINE enum walk_kind fail(const struct visit *visit)
{
	visit->record->error = errno;
	return WALK_FAILED;
}

ANYCALL_INLINE int look_at(const struct visit *visit)
{
	return fstatat(visit->folder, visit->name, &visit->user->status, AT_SYMLINK_NOFOLLOW);
}

ANYCALL_INLINE enum walk_kind identify(const struct visit *visit, enum walk_kind kind)
{
	visit->record->device = visit->walk->status.st_dev;
	visit->record->inode = visit->walk->status.st_ino;
	visit->record->error = 0;
	return kind;
}

ANYCALL_INLINE size_t head_size(enum walk_kind kind)
{
	return kind == WALK_NAME ? offsetof(struct walk_record, device) : sizeof(struct walk_record);
}

ANYCALL_INLINE void commit(struct walk *walk, struct walk_record *record, enum walk_kind kind,
			   uint32_t tail)
{
	if (kind == WALK_ENTER || kind == WALK_LEAVE) {
		record->unrecorded = walk->unrecorded;
		walk->unrecorded = 0;
	}
	record->kind = kind;
	record->tail = tail;
	walk->used += head_size(kind) + tail;
}

ANYCALL_INLINE bool stop(struct walk *walk, enum walk_state state)
{
	walk->state = state;
	return true;
}

/* Reads more entries of the innermost folder, or leaves it. Returns whether to stop. */
ANYCALL_INLINE bool refill(const struct visit *visit, struct walk_level *level, uint32_t depth)
{
	struct walk *walk = visit->walk;
	uint32_t start = depth * WALK_LEVEL_BYTES;
	long size = level->ended ? 0 :
		    anycall_syscall(__NR_getdents64, level->fd, visit->user->entries + start,
				    WALK_LEVEL_BYTES);

	if (size > 0) {
		level->position = start;
		level->filled = start + size;
		return false;
	}
	if (size == -EINTR)
		return true;
	/* A folder that has been removed is at its end. */
	visit->record->error = size == -ENOENT ? 0 : -size;
	commit(walk, visit->record, WALK_LEAVE, 0);
	if (!depth)
		return stop(walk, WALK_ENDED);
	close(level->fd);
	walk->depth = depth - 1;
	return false;
}

/* Most names are short, and a few words too many cost less than a call. */
ANYCALL_INLINE void copy_tail(const struct visit *visit, enum walk_kind kind, uint64_t tail)
{
	const uint64_t *from = (const uint64_t *)visit->entry + TAIL / sizeof(*from);
	uint64_t *to = (uint64_t *)visit->record + head_size(kind) / sizeof(*to);

	anycall_opaque(tail);
	if (tail <= SHORT_TAIL_WORDS * sizeof(*to))
		memcpy(to, from, SHORT_TAIL_WORDS * sizeof(*to));
	else if (tail <= WALK_MAX_TAIL)
		anycall_copy_from_user(to, visit->name - offsetof(struct anycall_dirent, name) + TAIL,
				       tail);
}

/* Returns whether to stop. If so it has recorded nothing, and the entry comes again. */
ANYCALL_INLINE bool visit_entry(const struct visit *visit, uint32_t depth, uint64_t tail)
{
	const int flags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
	struct walk_record *record = visit->record;
	enum walk_kind kind = examine(visit);
	struct walk *walk = visit->walk;

	if (kind == WALK_NOTHING)
		return false;
	if (kind == WALK_ENTER) {
		int fd;

		if (depth == WALK_LEVELS - 1)
			return stop(walk, WALK_CRAMPED);
		fd = openat(visit->folder, visit->name, flags);
		if (fd < 0) {
			record->error = errno;
		} else {
			walk->levels[(depth + 1) % WALK_LEVELS] = (struct walk_level){ .fd = fd };
			walk->depth = depth + 1;
		}
	}
	if (record->error == EINTR)
		return true;
	if ((record->error == EMFILE || record->error == ENFILE) && depth)
		return stop(walk, WALK_CRAMPED);

	copy_tail(visit, kind, tail);
	commit(walk, record, kind, tail);
	return false;
}

ANYCALL_STEP(step, uint32_t index, struct walk_arguments *arguments, struct walk *walk)
{
	uint64_t depth = walk->depth % WALK_LEVELS, used = walk->used, position;
	struct walk_level *level = &walk->levels[depth];
	struct visit visit = { .walk = walk, .user = arguments->walk, .folder = level->fd };
	const struct anycall_dirent *entry;

	if (index % STEPS_PER_SIGNAL_CHECK == STEPS_PER_SIGNAL_CHECK - 1 && anycall_signal_pending())
		return true;
	anycall_opaque(used);
	if (used > WALK_RECORD_BYTES - sizeof(*visit.record) - WALK_MAX_TAIL)
		return true;
	visit.record = (void *)(walk->records + used);
	if (level->position >= level->filled)
		return refill(&visit, level, depth);

	position = level->position % WALK_ENTRY_BYTES;
	entry = (const void *)(walk->entries + position);
	visit.entry = entry;
	visit.name = (const char __user *)visit.user->entries + position +
		     offsetof(struct anycall_dirent, name);
	if (!anycall_is_dots(entry->name) && visit_entry(&visit, depth, entry->length - TAIL))
		return true;
	level->position += entry->length;
	return walk->settings.stops_in_folders && walk->depth != depth;
}

ANYCALL_INLINE int walk_on(struct walk_arguments *arguments)
{
	struct anycall_mapping mapping;
	struct walk *walk = anycall_map(&mapping, arguments->walk, sizeof(*walk));

	if (!walk)
		return errno;
	anycall_loop(ANYCALL_MAX_STEPS, step, arguments, walk);
	anycall_unmap(&mapping);
	return 0;
}
