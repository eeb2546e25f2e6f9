/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The objects of bypass. References point one way:
 *
 *	thread -> process -> session -> module		trace -> image -> session
 *
 * A process owns its sites, which last as long as it does; a site owns its
 * trace and its fragments, which are traces too. Threads and traces are found
 * under RCU. All but images are freed by a worker, so a reference to them
 * can be put in any context.
 *
 * Lock order: the sessions' mutex; session->mutex; mmap_lock; the writers' mutex;
 * a file's lease lock; the list of watched processes; process->lock or
 * session->lock; thread->lock.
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

#include "../core/call.h"
#include "../verifier/link.h"

extern struct workqueue_struct *up_workqueue;

/* For memory that serves one process. Its cgroup pays, and at its limit the code stays native. */
#define UP_GFP_PROCESS	(GFP_KERNEL_ACCOUNT | __GFP_NORETRY | __GFP_NOWARN)

/* The hook's quick way searches the tables of threads and of sites. Their keys have 32 bits. */
#define UP_THREAD_BITS	12
#define UP_SITE_BITS	7

struct up_session {
	refcount_t refs;
	struct up_config config;	/* constant once configured */
	struct up_pace pace;		/* the same, and so is this: */
	bool is_extended;		/* by UP_IOC_PACE */
	struct up_totals __percpu *totals;
	struct up_times __percpu *times;
	atomic_t free_starts;
	struct xarray images;		/* by number; the entries hold no reference */
	atomic64_t last_image;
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
	enum up_mode mode;
	u64 detached_ns;		/* the CPU time of the threads that have left */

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

/* A range of code that the supervisor has read, and the file behind it. */
struct up_mapping {
	unsigned long start, end;
	struct up_writer_watch *watch;
};

/*
 * A range that covers every change to the page tables that may be in progress.
 * Changes that overlap in time share a sequence number; 0 stands for any.
 */
struct up_changes {
	unsigned long sequence, start, end;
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
	unsigned int answers, installs;
	u64 call_ns, gain_ns, quiet_until;
	atomic64_t cpu_ns;
	atomic_t questions;
	bool announces_sites;		/* its new sites ask UP_EVENT_NEW */

	spinlock_t lock;		/* for these, and for each site's traces: */
	DECLARE_HASHTABLE(sites, UP_SITE_BITS);
	struct up_links *links;		/* from its first trace with links on */
	unsigned int site_count, trace_count, fragment_count, point_count;
	u64 generation;
	bool ended;
	u64 quiet_generation;		/* no trace from before it is still running */
	u64 mappings_generation;	/* in which the list of mappings was started */
	unsigned int mapping_count;
	struct up_mapping *mappings;
	struct up_changes changes;
	struct xarray generated;	/* by page number */
	unsigned int generated_count;
	u64 drops, quiet_drops;		/* as the generations, for traces of generated code */

	unsigned long reading;		/* bit 0: a worker is waiting for one of its pages */
	struct mutex code_mutex;	/* for adding mappings, and for these: */
	struct mmu_interval_notifier notifier;
	struct list_head watched;
	struct work_struct stale_work, free_work;
};

#define UP_FRAGMENT_BITS	9

struct up_site_tally {
	struct up_counts counts;
	u64 links;
};

struct up_site {
	struct hlist_node node;
	struct up_trace __rcu *trace;
	struct up_site_tally __percpu *tally;	/* from its first trace on */
	unsigned long ip;
	unsigned long asking;		/* bit 0 */
	u32 nr, window, skip_calls, review_samples;
	struct up_samples samples;
	struct hlist_head fragments;
	/* As in struct up_site_census. Threads that race may lose a count. */
	u64 native, timed_runs, timed_ns;
	u32 timed;
	u32 far_skip;			/* the latest skip_calls for gaps that were all long */
	bool was_announced;
	bool asks_at_link;		/* UP_DECIDE_LINK */
};

static inline void up_site_count_native(struct up_site *site, unsigned int nr)
{
	/* A call that goes uncounted here is reported among the others. */
	data_race(site->native++);
	WRITE_ONCE(site->nr, nr);
}

/* Counts a native call, if the site is not being sampled. */
static inline bool up_site_skip(struct up_site *site, unsigned int nr)
{
	u32 left = READ_ONCE(site->skip_calls);

	if (left) {
		WRITE_ONCE(site->skip_calls, left - 1);
		up_site_count_native(site, nr);
	}
	return left;
}

/* A struct up_point, with what the chain needs at it. */
struct up_stop {
	unsigned long ip;
	s32 sp_delta;
	u32 offset, landing, ask_at, link;
	u32 call, earlier_call;		/* for a call: which it is, and the stop of the one before */
	u16 kind, x87_opcode;
};

/* Verified code in the arena. Nothing in it belongs to one process. */
struct up_image {
	refcount_t refs;
	void *entry;
	bool fpu, x87, has_links, has_frame_pointer;
	u32 code_size, landings, epilogue, stop_count, call_count, last_call;
	u8 *code;
	u64 number;
	kuid_t user;
	struct up_session *session;
	struct up_extent *extent;
	struct up_stop stops[];		/* from 1, as UP_SLOT_EXIT counts; 0 is a fault */
};

/* How often something has happened, and when that next asks. A lost count only delays it. */
struct up_tally {
	u32 hits, ask_at;
};

/* Two hash tables: of a process's fragments, and of the targets that have none. */
struct up_links {
	struct hlist_head fragments[1 << UP_FRAGMENT_BITS];
	struct up_miss {
		u32 hash;
		struct up_tally tally;
	} misses[1 << UP_FRAGMENT_BITS];
};

/* An image in one process. */
struct up_trace {
	void *entry;			/* these three are the image's */
	struct up_stop *stops;
	bool x87;
	u32 blockers;			/* the thread flags with which it may not start */
	u32 id;
	struct up_image *image;
	struct up_tally *tallies;	/* by stop; an ask_at of 0 stands for the stop's */
	struct up_site *site;
	struct up_site_tally __percpu *tally;	/* the site's */
	struct up_key key;
	u64 *pages;			/* of its generated code */
	u32 page_count;
	struct up_tally runs;		/* these four only for a fragment */
	u32 from;			/* as in struct up_link_count */
	struct hlist_node node, in_site;
	struct rcu_work free_work;
	struct up_site *sites[];	/* by call */
};

/* What a question says of the run that raised it. */
struct up_cause {
	u32 kind, point, fragment, linked, hits;
	u64 target;
};

/* A path from one call towards the next, through a trace and its fragments. */
struct up_path {
	unsigned int number, links;	/* the first is the chain's count of those left, or 0 */
	u64 yield_at;			/* once the scheduler wants the CPU */
	enum up_exit exit;		/* if it has not reached a call */
	struct up_site *asker;		/* if it has a question, which a later one replaces */
	struct up_cause cause;
};

/* A thread's chain. Between two chains it is untimed, has no question, and both flags are false. */
struct up_chain {
	struct task_struct *task;
	struct pt_regs *regs;
	struct up_site *site;		/* of the latest call */
	unsigned long work;		/* the task's syscall_work, when last checked */
	unsigned long shortcut_work;	/* what that must be for a shortcut, apart from seccomp */
	unsigned long fs_base;
	unsigned int left;		/* the paths that the loop may yet follow */
	bool finished;			/* the latest call has had its exit work */
	bool in_code;			/* a path has ended before its call */
	u64 timed_at, timed_ns;		/* of a timed path; timed_at is 0 for any other */
	struct up_path path;
};

/* How a call that was interrupted for the module's sake goes on. */
enum up_release {
	UP_RELEASE_NONE,
	UP_RELEASE_REPEAT,		/* as the same call */
	UP_RELEASE_RESUME,		/* through restart_syscall, which knows its deadline */
};

/* Calls made while hooked, and the time that they would have taken natively. */
struct up_rate {
	u64 calls, ns;
};

struct up_thread {
	struct hlist_node node;
	struct task_struct *task;
	refcount_t refs;
	struct up_session *session;
	struct up_totals __percpu *totals;	/* the session's */

	/* The thread's own. */
	struct up_process *process;
	bool inside;			/* in the hook, which holds a reference */
	struct up_chain chain;
	struct up_site *timed_site;
	u64 timed_at, stage_start;
	u32 stage_calls, stage_near, bypassed, rest_ms, answers, installs;
	u32 quick_until;		/* below this stage_calls, a call may take the quick way */
	u32 stride, until_timed, timed_installs;
	u64 charged_at, entered, chained;	/* the time, and the calls since */
	s64 debt_ns;
	s64 first_debt_ns;		/* when its latest rest began */
	struct up_rate rate, window;	/* of its latest whole window, and of the present one */
	bool coarse, resting;
	bool only_counts;		/* see enum up_mode */
	u64 followed_at;		/* its CPU time then */
	enum up_release release;	/* set only while it sleeps */

	spinlock_t lock;		/* for these: */
	bool detached, waking;
	struct timer_list timer;
	struct callback_head wake;

	struct list_head in_session;
	struct rcu_work free_work;
	struct rcu_head rcu;
};

/* What this CPU is running. A run is not preempted; see run.h. */
struct up_running {
	const struct task_struct *task;	/* NULL between runs, when the rest means nothing */
	struct up_trace *trace;
	unsigned long fault_ip;
	bool interrupted;		/* fault_ip is where an interrupt ended the run */
};

/* The thread flags that would interrupt a call, so that none may start while one is set. */
#define UP_SIGNAL_WORK	(_TIF_SIGPENDING | _TIF_NOTIFY_SIGNAL)
/* Those that end a path at a link. The scheduler grants it a little time to reach its call. */
#define UP_LINK_WORK	(UP_CALL_EXIT_WORK & ~UP_RESCHED_WORK)

DECLARE_PER_CPU(struct up_running, up_running);
extern DECLARE_HASHTABLE(up_threads, UP_THREAD_BITS);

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
void up_chain_init(struct up_chain *chain, struct task_struct *task);
bool up_chain_enter(struct up_thread *thread, struct pt_regs *regs, struct up_site *site);
int up_chain_enter_quickly(struct pt_regs *regs, struct up_thread *thread, struct up_site *site);

/* code.c */
int up_code_get_page(struct up_process *process, const struct up_read *read, bool may_wait,
		     struct page **page);
void up_code_file_written(const struct up_writer_watch *watch);
void up_code_release(struct up_process *process);

/* control.c */
long up_bypass_control(struct up_session *session, unsigned int cmd, void __user *user);

/* event.c */
void up_event_ask(struct up_thread *thread, struct up_site *site, const struct up_cause *cause);
void up_event_answered(struct up_process *process, struct up_site *site);
bool up_event_gone(struct up_process *process);
ssize_t up_event_read(struct up_session *session, char __user *buffer, size_t size, bool nonblock);
void up_event_discard(struct up_session *session);

/* fault.c */
int up_fault_init(void);
void up_fault_exit(void);
unsigned long up_fault_land(unsigned long ip);
u32 up_fault_stop(const struct up_image *image, unsigned long ip);
void up_fault_hide_x87_pointer(const struct up_image *image);

/* generated.c */
extern atomic_t up_generated_traces;
int up_generated_get_page(struct up_process *process, unsigned long address, bool may_wait,
			  struct page **page);
bool up_generated_is_current(struct up_process *process, const struct up_trace *trace);
bool up_generated_forget(struct up_process *process, unsigned long start, unsigned long end);

/* handlers.c */
void up_handlers_init(void);
unsigned long up_handler_shortcut(unsigned int nr);

/* hook.c */
int up_hook_init(void);
void up_hook_exit(void);

/* image.c */
int up_refuse(struct up_install *install, int err, const char *reason);
struct up_image *up_image_create(struct up_process *process, struct up_fragment *request);
struct up_image *up_image_get(struct up_process *process, struct up_fragment *request);
void up_image_put(struct up_image *image);

/* interrupt.c */
int up_interrupt_init(void);
void up_interrupt_exit(void);
bool up_interrupt_leave(const struct up_stop *stop, struct pt_regs *regs);

/* meter.c */
int up_meter_read(struct up_session *session, struct up_meter *meter);

/* pace.c */
void up_pace_charge(struct up_thread *thread);
void up_pace_end_window(struct up_thread *thread);
void up_pace_rest(struct up_thread *thread);
bool up_pace_start(struct up_thread *thread);
bool up_pace_wake(struct up_thread *thread);
int up_pace_steer(struct up_process *process, const struct up_steer *steer);
bool up_pace_is_quiet(struct up_process *process);
void up_pace_times(struct up_session *session, struct up_times *times);

/* process.c */
int up_process_init(void);
void up_process_exit(void);
struct up_process *up_process_join(struct up_session *session);
void up_process_leave(struct up_process *process);
struct up_process *up_process_find(struct up_session *session, u32 id);
int up_process_forget(struct up_process *process);
void up_process_end(struct up_process *process);
void up_process_put(struct up_process *process);
struct mem_cgroup *up_process_begin_charge(struct up_process *process);
void up_process_end_charge(struct mem_cgroup *former);

/*
 * Makes an allocation with UP_GFP_PROCESS at the cost of the process's cgroup. Nothing else may
 * come within the charge: a fault's page table could set the OOM killer on that cgroup.
 */
#define UP_CHARGED(process, allocation)						\
({										\
	struct mem_cgroup *former_ = up_process_begin_charge(process);		\
	__auto_type memory_ = (allocation);					\
										\
	up_process_end_charge(former_);						\
	memory_;								\
})
void up_process_unlist_all(struct up_session *session);

/* profile.c */
void up_profile_restart(struct up_thread *thread);
bool up_profile_entry(struct up_thread *thread);
bool up_profile_wants(struct up_process *process, struct up_site *site, unsigned int nr);
void up_profile_return(struct up_thread *thread, struct up_site *site, unsigned int nr);
void up_profile_run(struct up_thread *thread, struct up_site *site, u64 ns, bool reached_call);

/* reader.c */
int up_reader_init(void);
void up_reader_exit(void);
int up_reader_read(struct up_process *process, struct up_read *read);

/* sampler.c */
int up_sampler_init(void);
void up_sampler_exit(void);

/* selftest.c */
int up_selftest_run(void);

/* session.c */
struct up_session *up_session_create(void);
int up_session_pace(struct up_session *session, const struct up_pace *pace);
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
bool up_site_drop_unless(struct up_process *process,
			 bool (*stays)(struct up_process *process, const struct up_trace *trace));
void up_site_count(const struct up_site *site, struct up_counts *sum);
void up_site_count_all(struct up_process *process, struct up_counts *sum);
int up_site_decide(struct up_process *process, const struct up_decide *decide);
int up_site_report(struct up_process *process, struct up_site_counts *query);
int up_site_census(struct up_process *process, struct up_census *census);
void up_site_free_all(struct up_process *process);

/* sleeper.c */
void up_sleeper_leave(const struct up_thread *thread, struct pt_regs *regs);

/* thread.c */
struct up_thread *up_thread_get(const struct task_struct *task);
void up_thread_retire(struct up_thread *thread);
void up_thread_request_wake(struct up_thread *thread);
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

static __always_inline void up_thread_put(struct up_thread *thread)
{
	if (unlikely(refcount_dec_and_test(&thread->refs)))
		up_thread_retire(thread);
}

/* trace.c */
int up_trace_install(struct up_process *process, struct up_fragment *request);
int up_trace_answer(struct up_process *process, struct up_install *install);
void up_trace_unlink(struct up_process *process, struct up_trace *fragment);
int up_trace_withdraw(struct up_process *process, const struct up_unlink *request);
int up_trace_init(void);
void up_trace_exit(void);
void up_trace_await_retired(void);
void up_trace_retire(struct up_process *process, struct up_trace *trace);

/* usertime.c */
int up_usertime_init(void);
void up_usertime_exit(void);
void up_usertime_sample(struct pt_regs *regs);
bool up_usertime_has_other_sampler(void);
bool up_usertime_has_timer(void);

/* writer.c */
int up_writer_init(void);
void up_writer_exit(void);
struct up_writer_watch *up_writer_watch(struct file *file);
bool up_writer_is_watching(const struct up_writer_watch *watch);
void up_writer_unwatch(struct up_writer_watch *watch);

#endif
