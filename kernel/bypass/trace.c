// SPDX-License-Identifier: GPL-2.0
/*
 * Installs and retires traces. This is the only way into the arena, and it
 * works on its own copy of everything that the supervisor passes.
 */
#include <linux/slab.h>
#include <linux/uaccess.h>
#include <asm/cpufeature.h>

#include "bypass.h"

struct build {
	struct up_process *process;
	struct up_install *install;
	struct up_trace *trace;
	struct up_point *points;
	struct up_verdict verdict;
	u8 *bytes;			/* as they will lie in the arena */
	size_t size;
};

/* A trace's tail jumps here, so that it returns as the kernel's mitigations want. */
static noinline notrace __no_sanitize_address void trace_return(void)
{
	asm volatile("");
}

static int refuse(struct up_install *install, int err, const char *reason)
{
	strscpy(install->reason, reason, sizeof(install->reason));
	return err;
}

static void trace_free(struct up_trace *trace)
{
	if (trace->extent)
		up_arena_release(trace->extent);
	up_session_put(trace->session);
	kvfree(trace);
}

static void trace_free_retired(struct work_struct *work)
{
	trace_free(container_of(to_rcu_work(work), struct up_trace, free_work));
}

/* Frees the trace once no CPU can be running it. */
void up_trace_retire(struct up_trace *trace)
{
	INIT_RCU_WORK(&trace->free_work, trace_free_retired);
	queue_rcu_work(up_workqueue, &trace->free_work);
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
		build->trace->stops[i + 1] = (struct up_stop){
			.ip = point->ip,
			.nr = UP_NO_CALL,
			.sp_delta = point->sp_delta,
			.offset = point->offset,
			.landing = point->landing,
			.ask_at = point->ask_at,
			.kind = point->kind,
			.x87_opcode = point->x87_opcode,
		};
	}
	return objection ? refuse(install, -EINVAL, objection) : 0;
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
		return refuse(install, -EINVAL, up_rule_text(broken));
	/* These CPUs do not show the x87 instruction pointer to fxsave, so it cannot be hidden. */
	if (build->verdict.x87 && boot_cpu_has_bug(X86_BUG_FXSAVE_LEAK))
		return refuse(install, -EINVAL, "this CPU cannot run x87 code in a trace");
	return 0;
}

static int place(struct build *build)
{
	struct up_trace *trace = build->trace;
	struct up_link link = {
		.return_thunk = boot_cpu_has(X86_FEATURE_RETHUNK) ? (unsigned long)trace_return : 0,
		.smap = boot_cpu_has(X86_FEATURE_SMAP),
	};
	struct up_extent *extent;
	const char *refusal = "";
	u8 *start;
	u32 i;

	extent = up_arena_reserve(build->size, build->process->user, &refusal);
	if (IS_ERR(extent))
		return refuse(build->install, PTR_ERR(extent), refusal);
	start = up_arena_address(extent);
	link.address = (unsigned long)start;
	trace->extent = extent;
	trace->code = start + UP_IMAGE_CODE;
	trace->landings = build->verdict.landings;
	trace->fpu = build->verdict.fpu;
	trace->x87 = build->verdict.x87;
	trace->entry = (void *)start + up_image_link(build->bytes, trace->code_size,
						     &build->verdict, &link);
	up_arena_write(extent, build->bytes, build->size);

	for (i = 1; i <= trace->stop_count; i++)
		if (trace->stops[i].kind == UP_POINT_CALL)
			trace->stops[i].site = up_site_get(build->process, trace->stops[i].ip);
	return 0;
}

static int publish(struct build *build, struct up_site *site)
{
	struct up_counts __percpu *counts = NULL;
	struct up_process *process = build->process;
	struct up_install *install = build->install;
	int err = 0;

	if (!READ_ONCE(site->counts)) {
		counts = alloc_percpu(struct up_counts);
		if (!counts)
			return -ENOMEM;
	}
	spin_lock(&process->lock);
	if (process->ended) {
		err = refuse(install, -ESRCH, "the process has ended");
	} else if (process->generation != install->generation) {
		err = refuse(install, -ESTALE, "the code has changed");
	} else if (!rcu_access_pointer(site->trace) && process->trace_count == UP_MAX_TRACES) {
		err = refuse(install, -ENOSPC, "the process has too many traces");
	} else {
		if (!site->counts) {
			/* Pairs with the dependent loads in up_site_count(). */
			smp_store_release(&site->counts, counts);
			counts = NULL;
		}
		WRITE_ONCE(site->review_samples, install->review_samples);
		WRITE_ONCE(site->skip_calls, 0);
		up_site_set_trace(process, site, build->trace);
	}
	spin_unlock(&process->lock);
	free_percpu(counts);
	return err;
}

int up_trace_install(struct up_process *process, struct up_install *install)
{
	struct up_site *site = up_site_find(process, install->site);
	struct build build = { .process = process, .install = install };
	struct up_trace *trace;
	int err;

	install->refused_at = 0;
	memset(install->reason, 0, sizeof(install->reason));
	if (!site)
		return refuse(install, -ENOENT, "the process has made no call from this site");
	if (!install->code_size || !install->point_count)
		return refuse(install, -EINVAL, "the trace has no code or no points");
	if (install->code_size > UP_MAX_CODE || install->point_count > UP_MAX_POINTS)
		return refuse(install, -E2BIG, "the trace has too much code or too many points");

	trace = kvzalloc(struct_size(trace, stops, install->point_count + 1), GFP_KERNEL);
	if (!trace)
		return -ENOMEM;
	refcount_inc(&process->session->refs);
	trace->stops[0].nr = UP_NO_CALL;
	trace->session = process->session;
	trace->code_size = install->code_size;
	trace->epilogue = install->epilogue;
	trace->stop_count = install->point_count;
	build.trace = trace;
	build.size = install->code_size + UP_IMAGE_EXTRA;
	build.bytes = kvzalloc(build.size, GFP_KERNEL);

	err = build.bytes ? take_points(&build) : -ENOMEM;
	err = err ?: take_code(&build);
	err = err ?: place(&build);
	err = err ?: publish(&build, site);
	kvfree(build.points);
	kvfree(build.bytes);
	if (err)
		trace_free(trace);
	else
		up_event_answered(process, site);
	return err;
}
