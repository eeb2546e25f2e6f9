// SPDX-License-Identifier: GPL-2.0
/*
 * The loaded programs, by name.
 *
 * The kernel has a program hold the module whose kfuncs it calls, and the module
 * holds the program, so one run of anycall-du would stand in the way of rmmod for
 * good. The program's reference is therefore set aside while it is listed here.
 */
#include <linux/bpf.h>
#include <linux/ctype.h>
#include <linux/delay.h>
#include <linux/module.h>
#include <linux/slab.h>

#include "../core/grants.h"
#include "anycall.h"

#define POLL_MS		10
#define PATIENCE_POLLS	1000

static DEFINE_MUTEX(lock);
static LIST_HEAD(programs);	/* sorted */

static bool name_valid(const struct up_anycall_name *name)
{
	size_t length = 0;

	while (length < sizeof(name->text) - 1 && isascii(name->text[length]) &&
	       (isalnum(name->text[length]) || memchr("._-", name->text[length], 3)))
		length++;
	return length && !memchr_inv(name->text + length, 0, sizeof(name->text) - length);
}

static int compare(const struct up_program *program, const struct up_anycall_name *name)
{
	return strncmp(program->description.name.text, name->text, sizeof(name->text));
}

static struct up_program *find(const struct up_anycall_name *name)
{
	struct up_program *program;

	lockdep_assert_held(&lock);
	list_for_each_entry(program, &programs, link)
		if (!compare(program, name))
			return program;
	return NULL;
}

static void free_program(struct kref *ref)
{
	struct up_program *program = container_of(ref, struct up_program, ref);

	bpf_prog_put(program->bpf);
	free_percpu(program->runs);
	kfree(program);
}

void up_program_put(struct up_program *program)
{
	kref_put(&program->ref, free_program);
}

void up_program_describe(const struct up_program *program, struct up_anycall_program *out)
{
	int cpu;

	*out = program->description;
	for_each_possible_cpu(cpu)
		out->runs += READ_ONCE(*per_cpu_ptr(program->runs, cpu));
}

static void withdraw(struct up_program *program)
{
	lockdep_assert_held(&lock);
	list_del_init(&program->link);
	if (program->holds_module)
		__module_get(THIS_MODULE);
	up_program_put(program);
}

/* The caller's open file holds the module meanwhile. */
static int insert(struct up_program *program, bool replace)
{
	struct up_program *old, *other;
	struct list_head *before = &programs;
	unsigned int count = 0;

	lockdep_assert_held(&lock);
	old = find(&program->description.name);
	if (old && !replace)
		return -EEXIST;
	list_for_each_entry(other, &programs, link) {
		/* It has only one reference to set aside. */
		if (other->bpf == program->bpf)
			return -EALREADY;
		if (compare(other, &program->description.name) < 0)
			before = &other->link;
		count++;
	}
	if (old)
		withdraw(old);
	else if (count >= UP_ANYCALL_MAX_PROGRAMS)
		return -ENOSPC;
	list_add(&program->link, before);
	if (program->holds_module)
		module_put(THIS_MODULE);
	return 0;
}

int up_registry_load(struct up_anycall_load *request)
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
	program->description = *description;
	program->description.runs = 0;
	program->runs = alloc_percpu(u64);

	if (!program->runs) {
		err = -ENOMEM;
	} else if (!up_admit(program, &program->holds_module, request->reason)) {
		err = -ENOEXEC;
	} else {
		mutex_lock(&lock);
		err = insert(program, request->replace);
		mutex_unlock(&lock);
	}
	if (err)
		up_program_put(program);
	return err;
}

int up_registry_unload(const struct up_anycall_name *name)
{
	struct up_program *program;
	int err = -ENOENT;

	mutex_lock(&lock);
	program = find(name);
	if (program) {
		withdraw(program);
		err = 0;
	}
	mutex_unlock(&lock);
	return err;
}

/* For the module's exit. Returns once the kernel has freed every program that could call us. */
void up_registry_empty(void)
{
	int idle = module_refcount(THIS_MODULE);
	struct up_program *program, *next;
	unsigned int polls = 0;

	mutex_lock(&lock);
	list_for_each_entry_safe(program, next, &programs, link)
		withdraw(program);
	mutex_unlock(&lock);
	while (module_refcount(THIS_MODULE) > idle) {
		if (++polls == PATIENCE_POLLS)
			pr_notice("waiting for an anycall program that is pinned or held open\n");
		msleep(POLL_MS);
	}
}

/* Returns a reference, or an error pointer. */
struct up_program *up_registry_find(const struct up_anycall_name *name)
{
	struct up_program *program;

	mutex_lock(&lock);
	program = find(name);
	if (!program)
		program = ERR_PTR(-ENOENT);
	else if (!up_grants_allow(&program->description.grants))
		program = ERR_PTR(-EACCES);
	else
		kref_get(&program->ref);
	mutex_unlock(&lock);
	return program;
}

/* The same, for the first program after @name that the caller may run. */
struct up_program *up_registry_next(const struct up_anycall_name *name)
{
	struct up_program *program, *found = ERR_PTR(-ENOENT);

	mutex_lock(&lock);
	list_for_each_entry(program, &programs, link) {
		if (compare(program, name) > 0 && up_grants_allow(&program->description.grants)) {
			kref_get(&program->ref);
			found = program;
			break;
		}
	}
	mutex_unlock(&lock);
	return found;
}
