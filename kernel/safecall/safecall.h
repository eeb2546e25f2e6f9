/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The objects of safecall.
 *
 * A library's memory has kernel addresses and no VMA. So nothing that takes a
 * user address can name it: not a system call, mremap, ptrace, a core dump or a
 * trace. A call is "native" if the CPU's own JMPS made it. Any other runs in the
 * kernel, on the thread's kernel stack. Both kinds run to their end before the
 * thread takes a signal.
 */
#ifndef UP_SAFECALL_H
#define UP_SAFECALL_H

#include <linux/cred.h>
#include <linux/fs.h>
#include <linux/sched.h>
#include <linux/wait.h>
#include <linux/workqueue.h>

#include "../core/registry.h"
#include "layout.h"

/* For a library's memory, which may be large. */
#define UP_SAFE_GFP	(GFP_KERNEL | __GFP_NOWARN | __GFP_RETRY_MAYFAIL)

extern struct workqueue_struct *up_workqueue;

/* Why the kernel is in a library. */
enum up_safe_way {
	UP_SAFE_DIRECT,
	UP_SAFE_GATE,
	UP_SAFE_LATE_GATE,	/* after the ioctl has returned */
	UP_SAFE_TRAP,
	UP_SAFE_NESTED,
	UP_SAFE_PERMIT,		/* to let a thread in natively */
	UP_SAFE_WAYS,
};

/* The library is in use while the sum of entered is not that of left. */
struct up_safe_cpu {
	const struct cred *allowed;	/* held; the last that passed the grants here */
	unsigned long entered[UP_SAFE_WAYS];
	unsigned long left;
};

struct up_safe_layout {
	struct up_safe_variable *variables;
	u32 count;			/* 0 if the loader gave none */
	u32 size;			/* of the data */
};

/* What the administrator has sent, but for the data. It has been checked, and does not run here. */
struct up_safe_build {
	u8 *pages;			/* the runtime's page, then the code and the constants */
	u32 ring, text_size, data_start, image_size;
	struct up_safe_entry *entries;
	u32 entry_count;
	struct up_safe_layout layout;
};

/* An upgrade changes what describes the build, but only while no call is in the library. */
struct up_safe_library {
	unsigned long address;		/* of its first entry point */
	unsigned long slots;		/* entry points, the unused of the last page included */
	struct up_safe_cpu __percpu *cpu;
	unsigned long functions[UP_SAFE_MAX_ENTRIES];

	u8 *memory;			/* the room for a build, then the data */
	u8 *entry_pages;		/* only on a CPU with JMPS */
	u32 room;			/* in bytes */
	struct up_safe_layout layout;

	unsigned long runtime;		/* where the build's first page runs */
	u32 ring, text_size, data_start, image_size;

	struct up_listing listing;
	u64 id;
	struct up_safe_entry *entries;	/* UP_SAFE_MAX_ENTRIES of them */
	u32 entry_count;

	bool broken;
	atomic_long_t faults;
	wait_queue_head_t sleepers;
	struct delayed_work retire;
};

/* An entry point. The counters are the library's, and are here only to be loaded once. */
struct up_safe_target {
	struct up_safe_library *library;
	struct up_safe_cpu __percpu *cpu;
	unsigned long function;
};

/* A call in progress, which %r15 points at. A native one has only the first two words. */
struct up_safe_call {
	u32 locks;			/* the library's own count */
	u16 way;			/* of the outermost call */
	u16 callers;			/* safe functions that it is nested in */
	struct up_safe_library *library;	/* NULL if native */
	struct {
		unsigned long ip, sp, bp, bx, r12, r13, r14;
	} resume;			/* after a fault */
	struct up_safe_call *parent;	/* only if it has callers */
};

/* The libraries that take calls, by domain. */
extern struct up_safe_library __rcu *up_safe_open[SAFE_DOMAINS];
extern struct up_registry up_safe_registry;
extern const struct file_operations up_safe_operations;
/* Whether the CPU has JMPS. Only then may native.c, thread.c and window.c be called. */
#ifdef UP_WITH_JMPS
extern bool up_safe_native;
#else
#define up_safe_native	false
#endif

static inline u8 up_safe_domain(unsigned long address)
{
	return address >> SAFE_DOMAIN_SHIFT;
}

static inline bool up_safe_in_window(unsigned long address)
{
	return (address - UP_SAFE_WINDOW) >> SAFE_DOMAIN_SHIFT < SAFE_DOMAINS;
}

/* runtime.S */
extern const u8 up_safe_runtime[], up_safe_runtime_end[];
extern const u8 up_safe_runtime_asks[], up_safe_runtime_answered[];
extern const u8 up_safe_runtime_abort[], up_safe_runtime_rets[], up_safe_runtime_unused[];
extern const u8 up_safe_runtime_service[], up_safe_runtime_syscalls[];
extern const u8 up_safe_stub[], up_safe_stub_return[], up_safe_stub_end[];

/* Where a library has its copy of one of the runtime's labels. */
static inline unsigned long up_safe_label(const struct up_safe_library *library, const u8 *label)
{
	return library->runtime + (label - up_safe_runtime);
}

/* admission.c */
int up_safe_admit(unsigned long address, enum up_safe_way way, const struct up_safe_call *parent,
		  struct up_safe_target *target);
bool up_safe_may_permit(const struct up_safe_library *library);
void up_safe_forget_credentials(struct up_safe_library *library);
void up_safe_forget(struct up_safe_library *library);
unsigned long up_safe_count_entered(const struct up_safe_library *library, enum up_safe_way way);
bool up_safe_is_empty(const struct up_safe_library *library);
bool up_safe_pause(struct up_safe_library *library);
void up_safe_resume(void);

/* build.c */
__printf(2, 3) int up_safe_refuse(struct up_safe_load *load, const char *format, ...);
const struct up_safe_entry *up_safe_entry_named(const struct up_safe_entry *entries, u32 count,
						const char *name);
int up_safe_build_copy(struct up_safe_build *build, struct up_safe_install *install);
void up_safe_build_free(struct up_safe_build *build);

/* call.c */
long up_safe_call_nested(struct up_safe_call *parent, unsigned long address,
			 const unsigned long *arguments);
long up_safe_gate(void);
bool up_safe_trap(struct pt_regs *regs);
bool up_safe_work_is_last(struct callback_head *work);

/* check.c */
int up_safe_check(const struct up_safe_build *build, struct up_safe_load *load);

/* device.c */
int up_safe_device_init(void);
void up_safe_device_exit(void);
long up_safe_control(unsigned int cmd, void __user *user);

/* entries.c */
bool up_safe_entries_fit(const struct up_safe_library *library, const struct up_safe_build *build);
void up_safe_entries_adopt(struct up_safe_library *library, const struct up_safe_build *build);
int up_safe_entries_find(const struct up_safe_library *library, const char *name, u64 *address);
int up_safe_entries_describe(const struct up_safe_library *library, struct up_safe_status *status);

/* fault.c */
int up_safe_fault_init(void);
void up_safe_fault_exit(void);
void up_safe_fault_note(struct up_safe_library *library, unsigned long ip, u32 vector, u32 locks);

/* hook.c, and hook_entry.S */
int up_safe_hook_init(void);
void up_safe_hook_exit(void);
void up_safe_hook_attach(void);
void up_safe_hook_entry(void);
bool up_safe_hook_call(struct pt_regs *regs);

/* image.c */
bool up_safe_memory_suffices(size_t size);
int up_safe_image_create(struct up_safe_library *library, const struct up_safe_load *load);
int up_safe_image_place(struct up_safe_library *library);
int up_safe_image_relocate(struct up_safe_library *library, struct up_safe_build *build,
			   struct up_safe_install *install);
int up_safe_image_install(struct up_safe_library *library, const struct up_safe_build *build);
void up_safe_image_free(struct up_safe_library *library);
bool up_safe_image_spans(const struct up_safe_library *library, unsigned long address);

/* library.c */
int up_safe_install(struct up_safe_install *install);
int up_safe_regrant(const struct up_regrant *change);
int up_safe_identify(struct up_safe_instance *instance);
int up_safe_unload(const char *name);
int up_safe_status(struct up_safe_status *status);
int up_safe_find(const char *name, const char *entry, u64 *address);
struct up_safe_library *up_safe_library_at(unsigned int domain);

/* native.c */
int up_safe_native_init(void);
void up_safe_native_exit(void);
bool up_safe_native_trap(void);

/* service.c */
long up_safe_service(u32 service, unsigned long a, unsigned long b, unsigned long c,
		     struct up_safe_call *call);

/* syscall.c */
int up_safe_syscall_init(void);
void up_safe_syscall_exit(void);
long up_safe_syscall(struct up_safe_call *call, unsigned long nr, const unsigned long *arguments);
long up_safe_syscall_result(long result);

/* thread.c */
struct up_safe_thread {
	struct hlist_node node;
	struct task_struct *task;
	struct safe_block *block;	/* in the window */
	struct page *pages[(UP_SAFE_THREAD_SIZE - UP_SAFE_THREAD_STACK) / PAGE_SIZE];
	int id;
	struct callback_head fault_work;
	struct rcu_work free_work;
};

int up_safe_thread_init(void);
void up_safe_thread_exit(void);
struct up_safe_thread *up_safe_thread_current(void);
int up_safe_thread_permit(const struct up_safe_library *library);
bool up_safe_thread_evict(const struct up_safe_library *library);

/* upgrade.c */
int up_safe_upgrade(struct up_safe_library *library, struct up_safe_build *build,
		    struct up_safe_install *install);

/* window.c */
enum up_safe_rights {
	UP_SAFE_CONSTANT,
	UP_SAFE_DATA,
	UP_SAFE_CODE,
	UP_SAFE_ENTRY,
};

int up_safe_window_init(void);
int up_safe_window_map(unsigned long address, struct page *page, enum up_safe_rights rights,
		       unsigned int ring);
int up_safe_window_reserve(unsigned long address, size_t size);
void up_safe_window_unmap(unsigned long address, size_t size);
void up_safe_window_clear(unsigned long address);

#endif
