// SPDX-License-Identifier: GPL-2.0
/*
 * Makes images. This is the only way into the arena, and it works on its own
 * copy of everything that the supervisor passes.
 */
#include <linux/slab.h>
#include <linux/uaccess.h>
#include <asm/cpufeature.h>

#include "chain.h"

struct build {
	struct up_install *install;
	struct up_image *image;
	struct up_point *points;
	struct up_verdict verdict;
	struct up_shortcut shortcuts[UP_MAX_SHORTCUTS];
	u8 *bytes;			/* as they will lie in the arena */
};

int up_refuse(struct up_install *install, int err, const char *reason)
{
	strscpy(install->reason, reason, sizeof(install->reason));
	return err;
}

/* May sleep. The last reference goes when no CPU can be running the image. */
void up_image_put(struct up_image *image)
{
	if (!refcount_dec_and_test(&image->refs))
		return;
	xa_erase(&image->session->images, image->number);
	if (image->extent)
		up_arena_release(image->extent);
	up_session_put(image->session);
	kvfree(image);
}

static const char *point_objection(const struct up_point *point, u32 lowest, u32 highest)
{
	if (point->offset < lowest || point->offset > highest)
		return "the points are out of order, or the first is not at offset 0";
	if (point->ip >= TASK_SIZE_MAX || (point->kind == UP_POINT_CALL && point->ip < 2))
		return "a point's address is outside user space";
	if (point->kind == UP_POINT_CALL && point->sp_delta)
		return "a call's point has a stack offset";
	if (point->reserved)
		return "a point's reserved field is not zero";
	if (point->kind >= UP_EXIT_KINDS && point->kind != UP_POINT_CALL)
		return "a point is of no known kind";
	return NULL;
}

static int take_points(struct build *build)
{
	struct up_install *install = build->install;
	struct up_image *image = build->image;
	const char *objection = NULL;
	struct up_point *points;
	u32 i;

	points = vmemdup_user(u64_to_user_ptr(install->points),
			      install->point_count * sizeof(*points));
	if (IS_ERR(points))
		return PTR_ERR(points);
	build->points = points;
	for (i = 0; i < install->point_count && !objection; i++) {
		const struct up_point *point = &points[i];

		objection = point_objection(point, i ? points[i - 1].offset : 0,
					    i ? install->code_size : 0);
		install->refused_at = point->offset;
		image->stops[i + 1] = (struct up_stop){
			.ip = point->ip,
			.sp_delta = point->sp_delta,
			.offset = point->offset,
			.landing = point->landing,
			.ask_at = point->ask_at,
			.kind = point->kind,
			.x87_opcode = point->x87_opcode,
		};
		if (point->kind == UP_POINT_CALL) {
			image->stops[i + 1].call = image->call_count++;
			image->stops[i + 1].earlier_call = image->last_call;
			image->last_call = i + 1;
		}
	}
	return objection ? up_refuse(install, -EINVAL, objection) : 0;
}

static int take_links(struct build *build, u64 address)
{
	struct up_stop *stops = build->image->stops + 1;
	u32 i, count = build->image->stop_count, *links;

	if (!address)
		return 0;
	build->image->has_links = true;
	links = vmemdup_user(u64_to_user_ptr(address), count * sizeof(*links));
	if (IS_ERR(links))
		return PTR_ERR(links);
	for (i = 0; i < count && (!links[i] || stops[i].kind == UP_EXIT_UNKNOWN_TARGET); i++)
		stops[i].link = links[i];
	kvfree(links);
	if (i == count)
		return 0;
	build->install->refused_at = stops[i].offset;
	return up_refuse(build->install, -EINVAL, "a point of this kind cannot have a link");
}

static int take_code(struct build *build)
{
	struct up_install *install = build->install;
	struct up_subject subject = {
		.code = build->bytes + UP_IMAGE_CODE,
		.size = install->code_size,
		.epilogue = install->epilogue,
		.points = build->points,
		.point_count = install->point_count,
		.probe = up_arena_probe(),
	};
	enum up_rule broken;

	if (copy_from_user(subject.code, u64_to_user_ptr(install->code), subject.size))
		return -EFAULT;
	subject.cells = kvcalloc(subject.size + 1, sizeof(*subject.cells), GFP_KERNEL);
	if (!subject.cells)
		return -ENOMEM;
	broken = up_verify(&subject, &build->verdict);
	kvfree(subject.cells);
	install->refused_at = build->verdict.offset;
	if (broken)
		return up_refuse(install, -EINVAL, up_rule_text(broken));
	/* These CPUs do not show the x87 instruction pointer to fxsave, so it cannot be hidden. */
	if (build->verdict.x87 && boot_cpu_has_bug(X86_BUG_FXSAVE_LEAK))
		return up_refuse(install, -EINVAL, "this CPU cannot run x87 code in a trace");
	return 0;
}

/* For the first calls that can have one. Returns how many. */
static u32 find_shortcuts(struct build *build)
{
	const struct up_image *image = build->image;
	struct up_shortcut *next = build->shortcuts;
	u32 exit;

	/* The x87 unit's record has to be mended after each run. */
	if (build->verdict.x87)
		return 0;
	for (exit = 1; exit <= image->stop_count; exit++) {
		const struct up_stop *stop = &image->stops[exit];
		u32 nr = build->points[exit - 1].x87_opcode;

		if (stop->kind != UP_POINT_CALL)
			continue;
		*next = (struct up_shortcut){ up_handler_shortcut(nr), exit, nr, stop->call };
		if (next->address && ++next == build->shortcuts + UP_MAX_SHORTCUTS)
			break;
	}
	return next - build->shortcuts;
}

static int place(struct build *build)
{
	struct up_image *image = build->image;
	struct up_link link = {
		.ran = (unsigned long)up_loop_ran,
		.held = (unsigned long)up_loop_held,
		.shortcuts = build->shortcuts,
		.shortcut_count = find_shortcuts(build),
		.smap = boot_cpu_has(X86_FEATURE_SMAP),
		.ibt = cpu_feature_enabled(X86_FEATURE_IBT),
	};
	size_t size = up_image_size(image->code_size, link.shortcut_count);
	struct up_extent *extent;
	const char *refusal = "";
	u8 *start;

	extent = up_arena_reserve(size, image->user, &refusal);
	if (IS_ERR(extent))
		return up_refuse(build->install, PTR_ERR(extent), refusal);
	start = up_arena_address(extent);
	link.address = (unsigned long)start;
	image->extent = extent;
	image->code = start + UP_IMAGE_CODE;
	image->landings = build->verdict.landings;
	image->fpu = build->verdict.fpu;
	image->has_frame_pointer = build->verdict.registers & BIT(UP_RBP);
	image->x87 = build->verdict.x87;
	image->entry = start + up_image_link(build->bytes, image->code_size, &build->verdict, &link);
	up_arena_write(extent, build->bytes, size);
	return 0;
}

static int build_image(struct build *build, u64 links)
{
	struct up_image *image = build->image;
	int err;

	build->bytes = kvzalloc(up_image_size(image->code_size, UP_MAX_SHORTCUTS), GFP_KERNEL);
	err = build->bytes ? take_points(build) : -ENOMEM;
	err = err ?: take_links(build, links);
	err = err ?: take_code(build);
	err = err ?: place(build);
	kvfree(build->points);
	kvfree(build->bytes);
	return err ?: xa_insert(&image->session->images, image->number, image, GFP_KERNEL);
}

struct up_image *up_image_create(struct up_process *process, struct up_fragment *request)
{
	struct up_install *install = &request->install;
	struct build build = { .install = install };
	struct up_image *image;
	int err = 0;

	if (!install->code_size || !install->point_count)
		err = up_refuse(install, -EINVAL, "the trace has no code or no points");
	else if (install->code_size > UP_MAX_CODE || install->point_count > UP_MAX_POINTS)
		err = up_refuse(install, -E2BIG, "the trace has too much code or too many points");
	if (err)
		return ERR_PTR(err);

	image = UP_CHARGED(process, kvmalloc(struct_size(image, stops, install->point_count + 1),
					     UP_GFP_PROCESS));
	if (!image)
		return ERR_PTR(-ENOMEM);
	*image = (struct up_image){
		.refs = REFCOUNT_INIT(1),
		.code_size = install->code_size,
		.epilogue = install->epilogue,
		.stop_count = install->point_count,
		.number = atomic64_inc_return(&process->session->last_image),
		.user = process->user,
		.session = process->session,
	};
	image->stops[0] = (struct up_stop){ .kind = UP_EXIT_FAULT };
	refcount_inc(&process->session->refs);
	build.image = image;
	err = build_image(&build, request->links);
	if (!err)
		return image;
	up_image_put(image);
	return ERR_PTR(err);
}

/* One user's processes may not keep an image that fills another's share of the arena. */
struct up_image *up_image_get(struct up_process *process, struct up_fragment *request)
{
	struct xarray *images = &process->session->images;
	struct up_image *image;

	xa_lock(images);
	image = xa_load(images, request->image);
	if (image && !(uid_eq(image->user, process->user) && refcount_inc_not_zero(&image->refs)))
		image = NULL;
	xa_unlock(images);
	return image ?: ERR_PTR(up_refuse(&request->install, -ENOKEY, "there is no such image"));
}
