// SPDX-License-Identifier: GPL-2.0
/*
 * The loaded programs.
 *
 * The kernel has a program hold the module whose kfuncs it calls, and the module
 * holds the program, so one run of anycall-du would stand in the way of rmmod for
 * good. The program's reference is therefore set aside while it is listed.
 */
#include <linux/bpf.h>
#include <linux/delay.h>
#include <linux/module.h>
#include <linux/slab.h>

#include "anycall.h"

#define POLL_MS		10
#define PATIENCE_POLLS	1000

/* It is searched only under its lock, so a program needs no grace period. */
static UP_DEFINE_REGISTRY(registry, UP_ANYCALL_MAX_PROGRAMS);

static bool name_valid(const struct up_anycall_name *name)
{
	size_t length = strnlen(name->text, sizeof(name->text));

	return up_name_valid(name->text) &&
	       !memchr_inv(name->text + length, 0, sizeof(name->text) - length);
}

static struct up_program *find(const char *name)
{
	struct up_listing *listing = up_registry_find(&registry, name);

	return listing ? container_of(listing, struct up_program, listing) : NULL;
}

static void free_program(struct kref *ref)
{
	struct up_program *program = container_of(ref, struct up_program, ref);

	bpf_prog_put(program->bpf);
	free_percpu(program->runs);
	up_listing_release(&program->listing);
	kfree(program);
}

void up_program_put(struct up_program *program)
{
	kref_put(&program->ref, free_program);
}

void up_program_describe(const struct up_program *program, struct up_anycall_program *out)
{
	int cpu;

	memset(out, 0, sizeof(*out));
	strscpy(out->name.text, program->listing.name, sizeof(out->name.text));
	out->fingerprint = program->fingerprint;
	out->flags = program->flags;
	up_listing_copy_grants(&program->listing, &out->grants);
	for_each_possible_cpu(cpu)
		out->runs += READ_ONCE(*per_cpu_ptr(program->runs, cpu));
}

/* For a program that has left the registry. */
static void release(struct up_program *program)
{
	if (program->holds_module)
		__module_get(THIS_MODULE);
	up_program_put(program);
}

static void withdraw(struct up_program *program)
{
	up_registry_remove(&registry, &program->listing);
	release(program);
}

/* The caller's open file holds the module meanwhile. */
static int insert(struct up_program *program, bool replace)
{
	struct up_program *other, *old = find(program->listing.name);
	int err;

	if (old && !replace)
		return -EEXIST;
	/* It has only one reference to set aside. */
	list_for_each_entry(other, &registry.listings, listing.link)
		if (other->bpf == program->bpf)
			return -EALREADY;
	err = up_registry_add(&registry, &program->listing, old ? &old->listing : NULL);
	if (err)
		return err;
	if (old)
		release(old);
	if (program->holds_module)
		module_put(THIS_MODULE);
	return 0;
}

int up_program_load(struct up_anycall_load *request)
{
	const struct up_anycall_program *description = &request->program;
	struct up_program *program;
	struct bpf_prog *bpf;
	int err;

	if (!name_valid(&description->name) || !up_grants_valid(&description->grants) ||
	    (description->flags & ~UP_ANYCALL_SHARED_STATE) || description->reserved ||
	    request->replace > 1)
		return -EINVAL;
	bpf = bpf_prog_get_type(request->bpf_fd, BPF_PROG_TYPE_SYSCALL);
	if (IS_ERR(bpf))
		return PTR_ERR(bpf);
	program = kzalloc(sizeof(*program), GFP_KERNEL);
	if (!program) {
		bpf_prog_put(bpf);
		return -ENOMEM;
	}
	kref_init(&program->ref);
	program->bpf = bpf;
	program->fingerprint = description->fingerprint;
	program->flags = description->flags;
	program->runs = alloc_percpu(u64);

	if (!program->runs ||
	    up_listing_init(&program->listing, description->name.text, &description->grants)) {
		err = -ENOMEM;
	} else if (!up_admit(program, !up_grants_empty(&description->grants), request->reason)) {
		err = -ENOEXEC;
	} else {
		mutex_lock(&registry.lock);
		err = insert(program, request->replace);
		mutex_unlock(&registry.lock);
	}
	if (err)
		up_program_put(program);
	return err;
}

int up_program_unload(const struct up_anycall_name *name)
{
	struct up_program *program;
	int err = -ENOENT;

	mutex_lock(&registry.lock);
	program = find(name->text);
	if (program) {
		withdraw(program);
		err = 0;
	}
	mutex_unlock(&registry.lock);
	return err;
}

int up_program_regrant(const struct up_regrant *change)
{
	bool publishes = change->how != UP_GRANTS_REMOVE && !up_grants_empty(&change->grants);
	struct up_program *program;
	int err;

	mutex_lock(&registry.lock);
	program = find(change->name);
	if (!program)
		err = -ENOENT;
	else if (publishes && program->has_globals && !(program->flags & UP_ANYCALL_SHARED_STATE))
		err = -ENOEXEC;
	else
		err = up_registry_regrant(&registry, &program->listing, change);
	mutex_unlock(&registry.lock);
	return err;
}

/* For the module's exit. Returns once the kernel has freed every program that could call us. */
void up_program_unload_all(void)
{
	int idle = module_refcount(THIS_MODULE);
	struct up_program *program, *next;
	unsigned int polls = 0;

	mutex_lock(&registry.lock);
	list_for_each_entry_safe(program, next, &registry.listings, listing.link)
		withdraw(program);
	mutex_unlock(&registry.lock);
	while (module_refcount(THIS_MODULE) > idle) {
		if (++polls == PATIENCE_POLLS)
			pr_notice("waiting for an anycall program that is pinned or held open\n");
		msleep(POLL_MS);
	}
}

/* Returns a reference, or an error pointer. @revocations says which grants the caller passed. */
struct up_program *up_program_find(const struct up_anycall_name *name, unsigned long *revocations)
{
	struct up_program *program;

	mutex_lock(&registry.lock);
	program = find(name->text);
	if (!program) {
		program = ERR_PTR(-ENOENT);
	} else if (!up_listing_allows(&program->listing)) {
		program = ERR_PTR(-EACCES);
	} else {
		kref_get(&program->ref);
		*revocations = program->listing.revocations;
	}
	mutex_unlock(&registry.lock);
	return program;
}

/* Returns a reference to the first program after @name that the caller may run. */
struct up_program *up_program_next(const struct up_anycall_name *name)
{
	struct up_program *program, *found = ERR_PTR(-ENOENT);

	mutex_lock(&registry.lock);
	list_for_each_entry(program, &registry.listings, listing.link) {
		if (strncmp(program->listing.name, name->text, sizeof(name->text)) > 0 &&
		    up_listing_allows(&program->listing)) {
			kref_get(&program->ref);
			found = program;
			break;
		}
	}
	mutex_unlock(&registry.lock);
	return found;
}
