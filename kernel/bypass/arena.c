// SPDX-License-Identifier: GPL-2.0
/*
 * The executable memory that traces live in, and the probe that they fault on.
 * Both lie among the modules, so that 32-bit displacements reach them. The
 * arena is never writable through a lasting mapping, and its free space is int3.
 */
#include <linux/bitmap.h>
#include <linux/kmemleak.h>
#include <linux/moduleparam.h>
#include <linux/sizes.h>
#include <linux/slab.h>

#include "../core/private.h"
#include "bypass.h"

#define GRANULE		256
#define MIN_KIB		16
#define MAX_KIB		(256 * 1024)

static unsigned int arena_kib = 16 * 1024;
module_param(arena_kib, uint, 0444);
MODULE_PARM_DESC(arena_kib, "Memory for traces, in KiB (16 to 262144)");

static unsigned int user_share = 50;
module_param(user_share, uint, 0644);
MODULE_PARM_DESC(user_share, "Percentage of the arena that one user's processes may fill");

struct share {
	struct list_head node;
	kuid_t user;
	size_t used;
};

struct up_extent {
	size_t start, size;
	struct share *share;
};

static u8 *arena, *probe_page;
static size_t arena_size;

static DEFINE_MUTEX(lock);	/* for these: */
static unsigned long *granules;
static size_t arena_used;
static LIST_HEAD(shares);

static void *__init allocate_near_modules(size_t size, unsigned long flags)
{
	return up_private(vmalloc_range)(size, PAGE_SIZE, MODULES_VADDR, MODULES_END,
					 GFP_KERNEL | __GFP_ZERO, PAGE_KERNEL, flags,
					 NUMA_NO_NODE, __builtin_return_address(0));
}

/* A masked register with a negative displacement can wrap into these pages. */
static bool __init top_is_unmapped(void)
{
	unsigned long address;
	unsigned int level;

	for (address = UP_MIN_DISPLACEMENT; address; address += PAGE_SIZE) {
		pte_t *entry = lookup_address(address, &level);

		if (entry && pte_present(*entry))
			return false;
	}
	return true;
}

int __init up_arena_init(void)
{
	unsigned long hole;
	int err = -ENOMEM;

	if (arena_kib < MIN_KIB || arena_kib > MAX_KIB) {
		pr_err("arena_kib must be from %d to %d\n", MIN_KIB, MAX_KIB);
		return -EINVAL;
	}
	if (!top_is_unmapped()) {
		pr_err("this kernel maps its top megabyte, where the sandbox needs a hole\n");
		return -ENODEV;
	}
	arena_size = PAGE_ALIGN((size_t)arena_kib * SZ_1K);
	granules = bitmap_zalloc(arena_size / GRANULE, GFP_KERNEL);
	probe_page = allocate_near_modules(PAGE_SIZE + UP_PROBE_HOLE, 0);
	arena = allocate_near_modules(arena_size, VM_FLUSH_RESET_PERMS);
	if (!granules || !probe_page || !arena)
		goto free;

	kmemleak_no_scan(probe_page);
	kmemleak_no_scan(arena);
	hole = (unsigned long)probe_page + PAGE_SIZE;
	up_private(vunmap_range)(hole, hole + UP_PROBE_HOLE);
	memset(arena, INT3_INSN_OPCODE, arena_size);
	err = up_private(set_memory_ro)((unsigned long)arena, arena_size / PAGE_SIZE);
	if (!err)
		err = up_private(set_memory_x)((unsigned long)arena, arena_size / PAGE_SIZE);
	if (!err)
		return 0;
free:
	up_arena_exit();
	return err;
}

void up_arena_exit(void)
{
	vfree(arena);
	vfree(probe_page);
	bitmap_free(granules);
}

void up_arena_describe(struct up_info *info)
{
	info->arena_size = arena_size;
	info->arena_used = READ_ONCE(arena_used);
}

s32 up_arena_probe(void)
{
	return (long)probe_page + PAGE_SIZE - 1;
}

notrace bool up_arena_contains(unsigned long address)
{
	return address - (unsigned long)arena < arena_size;
}

static struct share *share_get(kuid_t user)
{
	struct share *share;

	lockdep_assert_held(&lock);
	list_for_each_entry(share, &shares, node)
		if (uid_eq(share->user, user))
			return share;
	share = kzalloc(sizeof(*share), GFP_KERNEL);
	if (share) {
		share->user = user;
		list_add(&share->node, &shares);
	}
	return share;
}

static void share_put(struct share *share)
{
	lockdep_assert_held(&lock);
	if (!share->used) {
		list_del(&share->node);
		kfree(share);
	}
}

static int take(struct up_extent *extent, kuid_t user, const char **refusal)
{
	size_t total = arena_size / GRANULE, count = extent->size / GRANULE, first;
	struct share *share;
	int err = -ENOSPC;

	mutex_lock(&lock);
	share = share_get(user);
	if (!share) {
		mutex_unlock(&lock);
		return -ENOMEM;
	}
	first = bitmap_find_next_zero_area(granules, total, 0, count, 0);
	if (first >= total) {
		*refusal = "the arena is full";
	} else if (uid_valid(user) &&
		   share->used + extent->size > arena_size * READ_ONCE(user_share) / 100) {
		*refusal = "the user's share of the arena is full";
	} else {
		bitmap_set(granules, first, count);
		extent->start = first * GRANULE;
		extent->share = share;
		share->used += extent->size;
		WRITE_ONCE(arena_used, arena_used + extent->size);
		err = 0;
	}
	share_put(share);
	mutex_unlock(&lock);
	return err;
}

/* Sets @refusal when it fails with ENOSPC. No share limits INVALID_UID, the module itself. */
struct up_extent *up_arena_reserve(size_t size, kuid_t user, const char **refusal)
{
	struct up_extent *extent = kzalloc(sizeof(*extent), GFP_KERNEL);
	int err;

	if (!extent)
		return ERR_PTR(-ENOMEM);
	extent->size = ALIGN(size, GRANULE);
	err = take(extent, user, refusal);
	if (err == -ENOSPC) {
		up_trace_await_retired();
		err = take(extent, user, refusal);
	}
	if (err) {
		kfree(extent);
		return ERR_PTR(err);
	}
	return extent;
}

u8 *up_arena_address(const struct up_extent *extent)
{
	return arena + extent->start;
}

/* Afterwards no CPU holds instructions that it fetched from the old contents. */
void up_arena_write(const struct up_extent *extent, const void *bytes, size_t size)
{
	up_private(text_poke_copy)(up_arena_address(extent), bytes, size);
	up_private(poke_sync)();
}

/* No CPU may be running the extent. */
void up_arena_release(struct up_extent *extent)
{
	up_private(text_poke_set)(up_arena_address(extent), INT3_INSN_OPCODE, extent->size);
	mutex_lock(&lock);
	bitmap_clear(granules, extent->start / GRANULE, extent->size / GRANULE);
	WRITE_ONCE(arena_used, arena_used - extent->size);
	extent->share->used -= extent->size;
	share_put(extent->share);
	mutex_unlock(&lock);
	kfree(extent);
}
