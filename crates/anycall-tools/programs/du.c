/* Measures each entry. Most files only add to a sum; the caller sees the ones that it must. */
#include "walker.h"

static inline enum walk_kind examine(const struct visit *visit)
{
	struct walk *walk = visit->walk;
	const struct walk_settings *settings = &walk->settings;
	const struct stat *status = &walk->status;
	uint64_t amount = 1;
	bool folder;

	if (look_at(visit))
		return fail(visit);
	if (settings->one_device && status->st_dev != settings->device)
		return WALK_NOTHING;
	if (settings->measure == WALK_BLOCKS)
		amount = (uint64_t)status->st_blocks * 512;
	else if (settings->measure == WALK_BYTES)
		amount = status->st_size < 0 ? 0 : status->st_size;

	/* The caller adds up the largest, with an eye on overflow. */
	folder = S_ISDIR(status->st_mode);
	if (!folder && status->st_nlink <= 1 && amount <= UINT32_MAX &&
	    walk->outer_depth + walk->depth >= settings->recorded_depth) {
		walk->unrecorded += amount;
		return WALK_NOTHING;
	}
	visit->record->amount = amount;
	visit->record->linked = !folder && status->st_nlink > 1;
	return identify(visit, folder ? WALK_ENTER : WALK_FILE);
}

ANYCALL_PROGRAM(anycall_du, struct walk_arguments, arguments)
{
	return walk_on(arguments);
}
