/* Records every entry, with its status where that is wanted. The caller applies the expression. */
#include "walker.h"

#define TYPE_SHIFT 12

ANYCALL_INLINE long list_some(const struct visit *visit, int fd)
{
	return anycall_syscall(__NR_getdents64, fd, visit->user->content, sizeof(visit->walk->content));
}

/* A name that does not fit the buffer makes the listing fail, which tells enough. */
ANYCALL_INLINE int emptiness(const struct visit *visit)
{
	const struct anycall_dirent *entries = (const void *)visit->walk->content;
	int fd = openat(visit->folder, visit->name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	long size;

	if (fd < 0)
		return errno;
	size = list_some(visit, fd);
	if (size == 2 * sizeof(*entries) && anycall_is_dots(entries[0].name) &&
	    anycall_is_dots(entries[1].name))
		size = list_some(visit, fd);
	close(fd);
	return size ? 0 : WALK_EMPTY;
}

static inline enum walk_kind examine(const struct visit *visit)
{
	struct walk *walk = visit->walk;
	const struct walk_settings *settings = &walk->settings;
	const struct stat *status = &walk->status;
	struct walk_record *record = visit->record;
	uint64_t depth = walk->outer_depth + walk->depth + 1;
	uint8_t type = visit->entry->type;

	record->mode = type << TYPE_SHIFT;
	record->has_status = record->error = record->emptiness = 0;
	if (type != DT_DIR && type != DT_UNKNOWN && depth < settings->status_depth)
		return WALK_NAME;
	if (look_at(visit)) {
		/* The caller tries again if a test needs the status, and reports that. */
		record->error = errno == EINTR ? EINTR : 0;
		return WALK_FILE;
	}
	record->has_status = 1;
	record->mode = status->st_mode;
	record->user = status->st_uid;
	record->amount = status->st_size;
#ifdef __bpf__
	record->seconds = status->st_mtime;
	record->nanoseconds = status->st_mtime_nsec;
#else
	record->seconds = status->st_mtim.tv_sec;
	record->nanoseconds = status->st_mtim.tv_nsec;
#endif
	if (!S_ISDIR(status->st_mode))
		return WALK_FILE;
	if (settings->probes_folders)
		record->emptiness = emptiness(visit);
	if (depth >= settings->max_depth || (settings->one_device && status->st_dev != settings->device))
		return WALK_FILE;
	return identify(visit, WALK_ENTER);
}

ANYCALL_PROGRAM(anycall_find, struct walk_arguments, arguments)
{
	return walk_on(arguments);
}
