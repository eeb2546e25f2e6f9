// SPDX-License-Identifier: GPL-2.0
/*
 * A thread's safe stack and control block, on a CPU with JMPS.
 *
 * A thread gets them when its first JMPS traps, and a permit for each library
 * likewise. So a child, a new program or a new identity has only to start with
 * none, and its grants are checked again.
 */
#include <linux/hashtable.h>
#include <linux/idr.h>
#include <linux/slab.h>
#include <asm/msr.h>

#include "../core/probe.h"
#include "../core/redirect.h"
#include "safecall.h"

#define THREADS		(UP_SAFE_WINDOW + ((unsigned long)SAFE_DOMAINS << SAFE_DOMAIN_SHIFT))
#define MAX_THREADS	(UP_SAFE_DOMAIN_SIZE / UP_SAFE_THREAD_SIZE)

static_assert(sizeof(struct safe_block) <= UP_SAFE_THREAD_IDS - UP_SAFE_THREAD_BLOCK);

struct linux_binprm;

static DEFINE_SPINLOCK(lock);	/* for changing this: */
static DEFINE_HASHTABLE(threads, 10);
static DEFINE_IDA(ids);
static DEFINE_PER_CPU(struct up_safe_thread *, running);
static struct ftrace_ops creds_ops;

notrace struct up_safe_thread *up_safe_thread_current(void)
{
	return this_cpu_read(running);
}

static void switch_block(void *data)
{
	struct up_safe_thread *thread = data;

	__this_cpu_write(running, thread);
	wrmsrq(SAFE_MSR_BLOCK, thread ? (unsigned long)thread->block : 0);
}

static unsigned long stack_bottom(const struct up_safe_thread *thread)
{
	return THREADS + thread->id * UP_SAFE_THREAD_SIZE + UP_SAFE_THREAD_STACK;
}

static notrace void set_identity(struct up_safe_thread *thread, const struct cred *cred)
{
	u32 *numbers = (void *)thread->block + (UP_SAFE_THREAD_IDS - UP_SAFE_THREAD_BLOCK);

	numbers[UP_SAFE_USER] = __kuid_val(cred->euid);
	numbers[UP_SAFE_GROUP] = __kgid_val(cred->egid);
	numbers[UP_SAFE_PROCESS] = current->tgid;
}

static void free_thread(struct up_safe_thread *thread)
{
	unsigned int count = 0;

	while (count < ARRAY_SIZE(thread->pages) && thread->pages[count])
		count++;
	up_safe_window_unmap(stack_bottom(thread), count * PAGE_SIZE);
	while (count--)
		__free_page(thread->pages[count]);
	ida_free(&ids, thread->id);
	kfree(thread);
}

static void free_later(struct work_struct *work)
{
	free_thread(container_of(to_rcu_work(work), struct up_safe_thread, free_work));
}

static int add_page(struct up_safe_thread *thread, unsigned int number)
{
	struct page *page = alloc_page(GFP_KERNEL_ACCOUNT | __GFP_ZERO);

	if (!page)
		return -ENOMEM;
	if (up_safe_window_map(stack_bottom(thread) + number * PAGE_SIZE, page, UP_SAFE_DATA, 0)) {
		__free_page(page);
		return -ENOMEM;
	}
	thread->pages[number] = page;
	return 0;
}

static struct up_safe_thread *create(void)
{
	struct up_safe_thread *thread = kzalloc(sizeof(*thread), GFP_KERNEL_ACCOUNT);
	unsigned int i;

	if (!thread)
		return NULL;
	thread->id = ida_alloc_max(&ids, MAX_THREADS - 1, GFP_KERNEL);
	if (thread->id < 0) {
		kfree(thread);
		return NULL;
	}
	for (i = 0; i < ARRAY_SIZE(thread->pages); i++) {
		if (add_page(thread, i)) {
			free_thread(thread);
			return NULL;
		}
	}
	thread->task = current;
	thread->block = (void *)stack_bottom(thread) + UP_SAFE_STACK_SIZE;
	thread->block->stack = (unsigned long)thread->block;
	thread->block->window = UP_SAFE_WINDOW;
	set_identity(thread, current_cred());
	INIT_RCU_WORK(&thread->free_work, free_later);

	spin_lock(&lock);
	hash_add_rcu(threads, &thread->node, (unsigned long)current);
	switch_block(thread);
	spin_unlock(&lock);
	return thread;
}

/* The current thread has been admitted to @library, and is in it. */
int up_safe_thread_permit(const struct up_safe_library *library)
{
	struct up_safe_thread *thread = up_safe_thread_current() ?: create();
	bool allowed;

	if (!thread)
		return -ENOMEM;
	/* Since the admission, the grant may have gone or a pause begun, and the permits with it. */
	rcu_read_lock();
	allowed = up_safe_may_permit(library);
	if (allowed)
		set_bit(up_safe_domain(library->address), (unsigned long *)thread->block->permits);
	rcu_read_unlock();
	return allowed ? 0 : -EAGAIN;
}

static bool is_inside(const struct safe_block *block, unsigned int domain)
{
	/* Pairs with JMPS, which writes a frame before it counts it. */
	u32 depth = smp_load_acquire(&block->depth);

	while (depth--)
		if (up_safe_domain(READ_ONCE(block->frames[depth].target)) == domain)
			return true;
	return false;
}

/* Takes away every permit for @library. Returns whether a native call is still in it. */
bool up_safe_thread_evict(const struct up_safe_library *library)
{
	unsigned int bucket, domain = up_safe_domain(library->address);
	struct up_safe_thread *thread;
	bool inside = false;

	if (!up_safe_native)
		return false;
	rcu_read_lock();
	hash_for_each_rcu(threads, bucket, thread, node)
		clear_bit(domain, (unsigned long *)thread->block->permits);
	rcu_read_unlock();
	/* A JMPS that saw its permit is over once its CPU has taken an interrupt. */
	kick_all_cpus_sync();
	rcu_read_lock();
	hash_for_each_rcu(threads, bucket, thread, node)
		inside |= is_inside(thread->block, domain);
	rcu_read_unlock();
	return inside;
}

static void on_switch(void *data, bool preempt, struct task_struct *previous,
		      struct task_struct *next, unsigned int state)
{
	struct up_safe_thread *thread;

	hash_for_each_possible_rcu_notrace(threads, thread, node, (unsigned long)next)
		if (thread->task == next)
			break;
	if (thread != __this_cpu_read(running))
		switch_block(thread);
}

/* A suspended call goes too. Only a tracer or a filter can bring that about. */
static void on_exit(void *data, struct task_struct *task)
{
	struct up_safe_thread *thread = up_safe_thread_current();

	if (!thread)
		return;
	spin_lock(&lock);
	hash_del_rcu(&thread->node);
	switch_block(NULL);
	spin_unlock(&lock);
	queue_rcu_work(up_workqueue, &thread->free_work);
}

static void on_exec(void *data, struct task_struct *task, pid_t old_pid,
		    struct linux_binprm *binary)
{
	on_exit(data, task);
}

static notrace void on_new_creds(unsigned long ip, unsigned long parent_ip, struct ftrace_ops *ops,
				 struct ftrace_regs *fregs)
{
	struct up_safe_thread *thread = up_safe_thread_current();

	if (thread) {
		memset(thread->block->permits, 0, sizeof(thread->block->permits));
		set_identity(thread, (const struct cred *)up_first_argument(fregs));
	}
}

static struct up_probe probes[] = {
	{ "sched_process_exit", on_exit },
	{ "sched_process_exec", on_exec },
	{ "sched_switch", on_switch },
};

int __init up_safe_thread_init(void)
{
	int err = up_probes_register(probes, ARRAY_SIZE(probes));

	if (err)
		return err;
	err = up_redirect_register(&creds_ops, "commit_creds", on_new_creds);
	if (err)
		up_probes_unregister(probes, ARRAY_SIZE(probes));
	return err;
}

/* No library is left, so no thread is in a call or has a permit. */
void up_safe_thread_exit(void)
{
	struct up_safe_thread *thread;
	struct hlist_node *next;
	unsigned int bucket;

	up_redirect_unregister(&creds_ops);
	/* The switch goes last, since the others take the CPU's block for their task's. */
	up_probes_unregister(probes, ARRAY_SIZE(probes) - 1);
	up_probes_unregister(probes + ARRAY_SIZE(probes) - 1, 1);
	on_each_cpu(switch_block, NULL, true);

	hash_for_each_safe(threads, bucket, next, thread, node)
		free_thread(thread);
	rcu_barrier();
	flush_workqueue(up_workqueue);
	up_safe_window_clear(THREADS);
}
