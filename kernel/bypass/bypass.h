/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The objects of bypass. References point one way:
 *
 *	thread -> process -> session -> module		trace -> session
 *
 * A process owns its sites, which last as long as it does; a site owns its
 * trace. Threads and traces are found under RCU. Each of the four is freed on
 * up_workqueue, so a reference can be put in any context.
 *
 * Lock order: the sessions' mutex; session->mutex; mmap_lock; the writers' mutex;
 * process->lock or session->lock; thread->lock.
 */
#ifndef UP_BYPASS_H
#define UP_BYPASS_H

#include <linux/hashtable.h>
#include <linux/mmu_notifier.h>
#include <linux/mutex.h>
#include <linux/poll.h>
#include <linux/refcount.h>
#include <linux/sched.h>
#include <linux/timer.h>
#include <linux/workqueue.h>
#include <linux/xarray.h>
#include <asm/extable.h>

#include "../verifier/link.h"

extern struct workqueue_struct *up_workqueue;

struct up_session {
	refcount_t refs;
	struct up_config config;	/* constant once configured */
	struct up_totals __percpu *totals;
	struct pid_namespace *pid_ns;
	u64 first_bypassed;
	bool configured, closed;
	struct list_head running;	/* from configuring to stopping */

	/* Set once, if it watches a cgroup. */
	const char *cgroup;
	struct pid *watcher;
	struct list_head watching;

	struct mutex mutex;		/* for these: */
	struct xarray processes;	/* by id; each entry holds a reference */
	DECLARE_HASHTABLE(by_mm, 8);
	u32 next_id;
	struct up_counts forgotten;	/* of processes no longer listed */

	spinlock_t lock;		/* for these: */
	struct list_head threads;
	struct list_head events;
	unsigned int thread_count, event_count;

	wait_queue_head_t event_wait;
	wait_queue_head_t answer_wait;
	struct work_struct free_work;
};

/* Whether the session may be given threads. */
static inline bool up_session_is_configured(const struct up_session *session)
{
	/* Pairs with up_session_configure(). */
	return smp_load_acquire(&session->configured);
}

/* A range of code that the supervisor has read, and the files behind it. */
struct up_mapping {
	unsigned long start, end;
	struct up_writer_watch *watches[2];
};

struct up_process {
	refcount_t refs;
	struct up_session *session;
	struct mm_struct *mm;		/* grabbed, not got */
	u32 id;
	kuid_t user;			/* whose share of the arena it uses */
	unsigned int threads;		/* under session->mutex */
	struct hlist_node by_mm;
	struct up_queued_event *last_event;	/* its UP_EVENT_GONE, made in advance */

	/* Sampling, shared by its threads without a lock: a lost update is harmless. */
	u32 window, window_calls;
	unsigned int answers;
	atomic_t questions;
	bool greets;			/* its new sites ask UP_EVENT_NEW */

	spinlock_t lock;		/* for these, and for each site's trace: */
	DECLARE_HASHTABLE(sites, 6);
	unsigned int site_count, trace_count;
	u64 generation;
	bool ended;
	u64 quiet_generation;		/* no trace from before it is still running */
	u64 mappings_generation;	/* in which the list of mappings was started */
	unsigned int mapping_count;
	struct up_mapping *mappings;

	struct mutex code_mutex;	/* for adding mappings, and for these: */
	struct mmu_notifier notifier;
	struct list_head watched;
	struct work_struct free_work;
};

struct up_site {
	struct up_trace __rcu *trace;
	struct up_counts __percpu *counts;	/* from its first trace on */
	unsigned long ip;
	struct hlist_node node;
	unsigned long asking;		/* bit 0 */
	u32 nr, window, skip_calls, review_samples;
	struct up_samples samples;
	bool greeted;
};

/* Equal to no 32-bit number. */
#define UP_NO_CALL	ULONG_MAX

/* A struct up_point, with what the chain needs at it. */
struct up_stop {
	unsigned long ip;
	struct up_site *site;		/* only for a call */
	unsigned long nr;		/* an inner call that was made here, or UP_NO_CALL */
	s32 sp_delta;
	u32 offset, landing, hits, ask_at;
	u16 kind, x87_opcode;
} ____cacheline_aligned;

struct up_trace {
	struct up_outcome (*entry)(struct pt_regs *regs, unsigned long fs_base);
	bool fpu, x87;
	u32 code_size, landings, epilogue, stop_count;
	u8 *code;			/* in the arena */
	struct up_session *session;
	struct up_extent *extent;
	struct rcu_work free_work;
	struct up_stop stops[];		/* from 1, as UP_SLOT_EXIT counts; 0 is a fault */
};

/* How a call that was interrupted for the module's sake goes on. */
enum up_release {
	UP_RELEASE_NONE,
	UP_RELEASE_REPEAT,		/* as the same call */
	UP_RELEASE_RESUME,		/* through restart_syscall, which knows its deadline */
};

struct up_thread {
	struct hlist_node node;
	struct task_struct *task;
	refcount_t refs;
	struct up_session *session;

	/* The thread's own. */
	struct up_process *process;
	bool inside;			/* in the hook, which holds a reference */
	struct up_site *timed_site;
	u64 timed_at, stage_start;
	u32 stage_calls, bypassed, untimed, rest_ms, answers;
	bool coarse;
	bool safe_calls;		/* it has used safecall's gate */
	enum up_release release;	/* set only while it sleeps */

	spinlock_t lock;		/* for these: */
	bool detached, waking;
	struct timer_list timer;
	struct callback_head wake;

	struct list_head in_session;
	struct work_struct free_work;
	struct rcu_head rcu;
};

/* What this CPU is running, with preemption off. */
struct up_running {
	const atomic_t *mm_mark;	/* NULL between runs, when the rest means nothing */
	struct up_trace *trace;
	unsigned long fault_ip;
};

/* Stands for an address space: the one pointer into it that the chain holds anyway. */
static inline const atomic_t *up_mm_mark(const struct mm_struct *mm)
{
	return &mm->membarrier_state;
}

DECLARE_PER_CPU(struct up_running, up_running);

struct cgroup;
struct linux_binprm;

/* arena.c */
int up_arena_init(void);
void up_arena_exit(void);
void up_arena_describe(struct up_info *info);
s32 up_arena_probe(void);
bool up_arena_contains(unsigned long address);
struct up_extent *up_arena_reserve(size_t size, kuid_t user, const char **refusal);
u8 *up_arena_address(const struct up_extent *extent);
void up_arena_write(const struct up_extent *extent, const void *bytes, size_t size);
void up_arena_release(struct up_extent *extent);

/* attach.c */
int up_attach_process(struct up_session *session, int pidfd);

/* cgroup.c */
int up_cgroup_watch(struct up_session *session, const struct up_cgroup *cgroup);
void up_cgroup_unwatch(struct up_session *session);
void up_cgroup_rescan(void);
void up_cgroup_settle(struct task_struct *task);
void up_cgroup_moved(void *data, struct cgroup *to, const char *path, struct task_struct *task,
		     bool whole_process);

/* chain.c */
bool up_chain_enter(struct up_thread *thread, struct pt_regs *regs);
void up_chain_expect_safe_calls(void);

/* code.c */
int up_code_read(struct up_process *process, struct up_read *read);
void up_code_file_written(const struct up_writer_watch *watch);
void up_code_release(struct up_process *process);

/* control.c */
long up_bypass_control(struct up_session *session, unsigned int cmd, void __user *user);

/* event.c */
void up_event_ask(struct up_thread *thread, struct up_site *site, enum up_event_kind kind,
		  u32 point, u64 target);
void up_event_answered(struct up_process *process, struct up_site *site);
bool up_event_gone(struct up_process *process);
ssize_t up_event_read(struct up_session *session, char __user *buffer, bool nonblock);
void up_event_discard(struct up_session *session);

/* fault.c */
int up_fault_init(void);
void up_fault_exit(void);
u32 up_fault_stop(const struct up_trace *trace, unsigned long ip);
void up_fault_hide_x87_pointer(const struct up_trace *trace);

/* hook.c */
int up_hook_init(void);
void up_hook_exit(void);
void up_hook_arm(struct task_struct *task);
void up_hook_disarm(void);
bool up_hook_is_foreign(void);

/* process.c */
struct up_process *up_process_join(struct up_session *session);
void up_process_leave(struct up_process *process);
struct up_process *up_process_find(struct up_session *session, u32 id);
int up_process_forget(struct up_process *process);
void up_process_end(struct up_process *process);
void up_process_put(struct up_process *process);
void up_process_unlist_all(struct up_session *session);

/* profile.c */
void up_profile_restart(struct up_thread *thread);
bool up_profile_entry(struct up_thread *thread);
bool up_profile_wants(struct up_site *site);
void up_profile_return(struct up_thread *thread, struct up_site *site, unsigned int nr);
void up_profile_run(struct up_thread *thread, struct up_site *site, u64 ns);

/* session.c */
struct up_session *up_session_create(void);
int up_session_configure(struct up_session *session, const struct up_config *config);
u64 up_session_entered(struct up_session *session);
void up_session_total(struct up_session *session, struct up_totals *totals);
void up_session_switch(bool on);
bool up_session_is_off(void);
void up_session_close(struct up_session *session);
void up_session_put(struct up_session *session);

/* site.c */
struct up_site *up_site_find(struct up_process *process, unsigned long ip);
struct up_site *up_site_get(struct up_process *process, unsigned long ip);
void up_site_set_trace(struct up_process *process, struct up_site *site, struct up_trace *trace);
void up_site_drop_all(struct up_process *process);
void up_site_count(const struct up_site *site, struct up_counts *sum);
void up_site_count_all(struct up_process *process, struct up_counts *sum);
int up_site_decide(struct up_process *process, const struct up_decide *decide);
int up_site_report(struct up_process *process, struct up_site_counts *query);
void up_site_free_all(struct up_process *process);

/* sleeper.c */
void up_sleeper_leave(const struct up_thread *thread, struct pt_regs *regs);

/* thread.c */
struct up_thread *up_thread_get(const struct task_struct *task);
void up_thread_put(struct up_thread *thread);
int up_thread_enrol(struct up_session *session);
int up_thread_attach(struct up_session *session, struct task_struct *task);
void up_thread_detach(struct up_thread *thread);
void up_thread_rest(struct up_thread *thread);
void up_thread_detach_all(struct up_session *session);
void up_thread_visit_left(void (*visit)(struct up_thread *thread, void *data), void *data);
void up_thread_forked(void *data, struct task_struct *parent, struct task_struct *child);
void up_thread_executed(void *data, struct task_struct *task, pid_t old_pid,
			struct linux_binprm *binary);
void up_thread_exited(void *data, struct task_struct *task);

/* trace.c */
int up_trace_install(struct up_process *process, struct up_install *install);
void up_trace_retire(struct up_trace *trace);

/* writer.c */
int up_writer_init(void);
void up_writer_exit(void);
struct up_writer_watch *up_writer_watch(struct inode *inode);
void up_writer_unwatch(struct up_writer_watch *watch);

#endif
