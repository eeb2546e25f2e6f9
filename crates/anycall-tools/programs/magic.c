/* Records the regular files that have the wanted bytes at an offset. */
#include "walker.h"

/* Both are zero past the size. Most files differ at once; the rest has no branch to verify. */
ANYCALL_INLINE bool equal(const uint64_t *content, const uint64_t *magic)
{
	uint64_t difference = 0;

	if (content[0] != magic[0])
		return false;
	for (int i = 1; i < WALK_MAX_MAGIC / 8; i++)
		difference |= content[i] ^ magic[i];
	return !difference;
}

static inline enum walk_kind examine(const struct visit *visit)
{
	/* The file may have become a FIFO or a link since it was listed. */
	int flags = O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC | O_NOFOLLOW;
	struct walk *walk = visit->walk;
	uint8_t type = visit->entry->type;
	long size;
	int fd;

	if (type == WALK_LISTED) {
		flags &= ~O_NOFOLLOW;
	} else if (type == DT_DIR || type == DT_UNKNOWN) {
		if (look_at(visit))
			return fail(visit);
		if (S_ISDIR(walk->status.st_mode))
			return identify(visit, WALK_ENTER);
		if (!S_ISREG(walk->status.st_mode))
			return WALK_NOTHING;
	} else if (type != DT_REG) {
		return WALK_NOTHING;
	}

	fd = openat(visit->folder, visit->name, flags);
	if (fd < 0)
		return fail(visit);
	size = anycall_syscall(__NR_pread64, fd, visit->user->content, walk->settings.size,
			       walk->settings.offset);
	anycall_syscall(__NR_close, fd);

	/* A folder or a FIFO has no bytes at an offset. */
	visit->record->error = size < 0 && size != -EISDIR && size != -ESPIPE ? -size : 0;
	if (visit->record->error)
		return WALK_FAILED;
	if ((uint64_t)size != walk->settings.size || !equal(walk->content, walk->settings.magic))
		return WALK_NOTHING;
	return WALK_FILE;
}

ANYCALL_PROGRAM(anycall_magic, struct walk_arguments, arguments)
{
	return walk_on(arguments);
}
