// SPDX-License-Identifier: GPL-2.0
/* Turns an address that a program gives into bytes that it may read. */
#include <linux/nospec.h>
#include <linux/uaccess.h>

#include "../core/compat.h"
#include "text.h"

static u64 room_in(u64 address, const void *start, u64 size)
{
	u64 offset = address - (u64)start;

	return offset < size ? size - offset : 0;
}

static u64 room_in_array(u64 address, const struct bpf_array *array)
{
	return room_in(address, array->value, (u64)array->elem_size * array->map.max_entries);
}

/*
 * An administrator can bind further maps to a loaded program, but take none away. All runs of
 * the program share the lock, so each tries the array that it found last before taking it.
 */
static u64 room_in_globals(struct up_run *run, u64 address)
{
	u64 room = run->globals ? room_in_array(address, run->globals) : 0;
	struct bpf_prog_aux *aux = run->program->aux;
	u32 i;

	if (room)
		return room;
	mutex_lock(&aux->used_maps_mutex);
	for (i = 0; i < aux->used_map_cnt && !room; i++) {
		struct bpf_map *map = aux->used_maps[i];

		if (map->map_type == BPF_MAP_TYPE_ARRAY && !up_map_has_special_fields(map)) {
			run->globals = container_of(map, struct bpf_array, map);
			room = room_in_array(address, run->globals);
		}
	}
	mutex_unlock(&aux->used_maps_mutex);
	return room;
}

/* Gives the program's memory at @address and how much of it follows, or NULL. */
const void *up_own_bytes(struct up_run *run, u64 address, u64 *room)
{
	unsigned long bottom = current_stack_pointer;

	*room = room_in(address, (void *)bottom, run->stack_top - bottom) ?:
		room_in(address, run->arguments, run->size) ?:
		up_mapping_room(run, address) ?:
		room_in_globals(run, address);
	if (!*room)
		return NULL;
	barrier_nospec();
	return (const void *)address;
}

int up_cursor_refill(struct up_cursor *cursor)
{
	/* The text may end with its page, so this never reads ahead into the next. */
	u64 address = cursor->next, size = PAGE_SIZE - offset_in_page(address), room;
	const u8 *bytes = cursor->buffer;

	if (up_run_is_behind())
		up_run_catch_up(cursor->run);
	if (up_address_is_own(address)) {
		bytes = up_own_bytes(cursor->run, address, &room);
		size = min(size, room);
	} else {
		size = min_t(u64, size, sizeof(cursor->buffer));
		if (_copy_from_user(cursor->buffer, u64_to_user_ptr(address), size))
			bytes = NULL;
	}
	if (!bytes)
		return up_text_fail(cursor->run, EFAULT);
	cursor->at = bytes + 1;
	cursor->end = bytes + size;
	cursor->next = address + size;
	return *bytes;
}
