// SPDX-License-Identifier: GPL-2.0
/* Gives a process an image, as a site's trace or as a fragment, and takes it away again. */
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "link.h"
#include "tracepoints.h"

/* Ordered, since all who write to the arena take one mutex, and each who waited would be a thread. */
static struct workqueue_struct *retired;

static void trace_free(struct up_trace *trace)
{
	if (trace->page_count)
		atomic_dec(&up_generated_traces);
	up_image_put(trace->image);
	kvfree(trace);
}

static void trace_free_retired(struct work_struct *work)
{
	trace_free(container_of(to_rcu_work(work), struct up_trace, free_work));
}

/* Frees the trace once no CPU can be running it. */
void up_trace_retire(struct up_process *process, struct up_trace *trace)
{
	lockdep_assert_held(&process->lock);
	process->point_count -= trace->image->stop_count;
	INIT_RCU_WORK(&trace->free_work, trace_free_retired);
	queue_rcu_work(retired, &trace->free_work);
}

/* Waits until the traces that have been retired so far have given their space back. */
void up_trace_await_retired(void)
{
	rcu_barrier();
	flush_workqueue(retired);
}

void up_trace_unlink(struct up_process *process, struct up_trace *fragment)
{
	hlist_del_rcu(&fragment->node);
	hlist_del(&fragment->in_site);
	process->fragment_count--;
	up_trace_retire(process, fragment);
}

/* Takes over the reference to @image. */
static struct up_trace *trace_create(struct up_process *process, struct up_image *image,
				     struct up_site *site, const struct up_fragment *request)
{
	struct up_trace *trace;
	size_t sites_end = struct_size(trace, sites, image->call_count);
	size_t tallies_end = sites_end + (image->stop_count + 1) * sizeof(*trace->tallies);
	size_t size = tallies_end + request->page_count * sizeof(*trace->pages);

	trace = UP_CHARGED(process, kvzalloc(size, UP_GFP_PROCESS));
	if (!trace) {
		up_image_put(image);
		return NULL;
	}
	trace->entry = image->entry;
	trace->stops = image->stops;
	trace->x87 = image->x87;
	trace->blockers = (request->key.link ? UP_LINK_WORK : UP_CALL_EXIT_WORK) |
			  (image->fpu ? _TIF_NEED_FPU_LOAD : 0);
	trace->image = image;
	trace->tallies = (void *)trace + sites_end;
	trace->pages = (void *)trace + tallies_end;
	trace->page_count = request->page_count;
	if (trace->page_count)
		atomic_inc(&up_generated_traces);
	trace->site = site;
	trace->key = request->key;
	trace->id = request->id;
	trace->runs.ask_at = request->ask_at;
	return trace;
}

static int find_sites(struct up_process *process, struct up_trace *trace,
		      struct up_install *install)
{
	const struct up_stop *stop;
	u32 number;

	for (number = trace->image->last_call; number; number = stop->earlier_call) {
		stop = &trace->stops[number];
		trace->sites[stop->call] = up_site_get(process, stop->ip);
		if (!trace->sites[stop->call])
			return up_refuse(install, -ENOSPC, "the process has too many sites");
	}
	return 0;
}

/* Allocates what the first trace of a site, and the first link of a process, need. */
static int make_room(struct up_process *process, struct up_site *site, bool has_links)
{
	struct up_site_tally __percpu *tally;
	struct up_links *links;

	if (!READ_ONCE(site->tally)) {
		tally = UP_CHARGED(process, alloc_percpu_gfp(struct up_site_tally, UP_GFP_PROCESS));
		if (!tally)
			return -ENOMEM;
		/* Its barrier pairs with the dependent loads in up_site_count(). */
		if (cmpxchg(&site->tally, NULL, tally))
			free_percpu(tally);
	}
	if (has_links && !READ_ONCE(process->links)) {
		links = UP_CHARGED(process, kvzalloc(sizeof(*links), UP_GFP_PROCESS));
		if (!links)
			return -ENOMEM;
		if (cmpxchg(&process->links, NULL, links))
			kvfree(links);
	}
	return 0;
}

static int publish(struct up_process *process, struct up_trace *trace, struct up_install *install)
{
	struct up_site *site = trace->site;
	struct up_trace *old;

	lockdep_assert_held(&process->lock);
	if (process->ended)
		return up_refuse(install, -ESRCH, "the process has ended");
	if (process->generation != install->generation || !up_generated_is_current(process, trace))
		return up_refuse(install, -ESTALE, "the code has changed");
	if (process->point_count + trace->image->stop_count > UP_MAX_PROCESS_POINTS)
		return up_refuse(install, -ENOSPC, "the process's traces have too many points");

	if (trace->key.link) {
		old = up_link_find(process, site, &trace->key);
		if (!old && process->fragment_count == UP_MAX_FRAGMENTS)
			return up_refuse(install, -ENOSPC, "the process has too many fragments");
		hlist_add_head_rcu(&trace->node, up_link_bucket(process->links, site, &trace->key));
		hlist_add_head(&trace->in_site, &site->fragments);
		process->fragment_count++;
		if (old)
			up_trace_unlink(process, old);
	} else {
		if (!rcu_access_pointer(site->trace) && process->trace_count == UP_MAX_TRACES)
			return up_refuse(install, -ENOSPC, "the process has too many traces");
		WRITE_ONCE(site->review_samples, install->review_samples);
		WRITE_ONCE(site->skip_calls, 0);
		up_site_set_trace(process, site, trace);
	}
	process->point_count += trace->image->stop_count;
	WRITE_ONCE(process->installs, process->installs + 1);
	return 0;
}

static bool is_well_formed(const struct up_fragment *request)
{
	const struct up_key *key = &request->key;

	return !request->reserved && !key->reserved && (key->link || !key->ip) &&
	       ((key->link & UP_LINK_TARGET) || !key->target) &&
	       request->page_count <= UP_MAX_TRACE_PAGES;
}

static int try_install(struct up_process *process, struct up_fragment *request)
{
	struct up_install *install = &request->install;
	struct up_site *site = up_site_find(process, install->site);
	struct up_image *image;
	struct up_trace *trace;
	int err;

	install->refused_at = 0;
	memset(install->reason, 0, sizeof(install->reason));
	if (!is_well_formed(request))
		return up_refuse(install, -EINVAL, "the request is malformed");
	if (!site)
		return up_refuse(install, -ENOENT, "the process has made no call from this site");

	image = request->image ? up_image_get(process, request) : up_image_create(process, request);
	if (IS_ERR(image))
		return PTR_ERR(image);
	request->image = image->number;
	trace = trace_create(process, image, site, request);
	if (!trace)
		return -ENOMEM;
	err = copy_from_user(trace->pages, u64_to_user_ptr(request->pages),
			     trace->page_count * sizeof(*trace->pages)) ? -EFAULT : 0;
	err = err ?: find_sites(process, trace, install);
	err = err ?: make_room(process, site, image->has_links || request->key.link);
	if (!err) {
		trace->tally = READ_ONCE(site->tally);
		spin_lock(&process->lock);
		err = publish(process, trace, install);
		spin_unlock(&process->lock);
	}
	if (err)
		trace_free(trace);
	return err;
}

int up_trace_install(struct up_process *process, struct up_fragment *request)
{
	int err = try_install(process, request);

	trace_underpass_install(request, err);
	return err;
}

int up_trace_withdraw(struct up_process *process, const struct up_unlink *request)
{
	struct up_site *site = up_site_find(process, request->site);
	struct up_trace *fragment;

	if (request->reserved || request->key.reserved)
		return -EINVAL;
	if (!site)
		return -ENOENT;
	spin_lock(&process->lock);
	fragment = READ_ONCE(process->links) ? up_link_find(process, site, &request->key) : NULL;
	if (fragment)
		up_trace_unlink(process, fragment);
	spin_unlock(&process->lock);
	return 0;
}

/* A site's own trace, which also answers its question. */
int up_trace_answer(struct up_process *process, struct up_install *install)
{
	struct up_fragment request = { .install = *install };
	int err = up_trace_install(process, &request);

	*install = request.install;
	if (!err)
		up_event_answered(process, up_site_find(process, install->site));
	return err;
}

int __init up_trace_init(void)
{
	retired = alloc_ordered_workqueue("underpass_retire", 0);
	return retired ? 0 : -ENOMEM;
}

void up_trace_exit(void)
{
	rcu_barrier();
	destroy_workqueue(retired);
}
