/* SPDX-License-Identifier: GPL-2.0 */
/* A run: one execution of a program, and what it holds. */
#ifndef UP_ANYCALL_RUN_H
#define UP_ANYCALL_RUN_H

#include <linux/bpf.h>
#include <linux/sched.h>
#include <asm/unistd.h>

#include "anycall.h"

/* Equal to no task's syscall_work. */
#define UP_RUN_NOT_PLAIN	(~0UL)

/* The registers that an inner call takes from the ioctl that began the run. */
struct up_run_registers {
	unsigned long nr, di, si, dx, r10, r8, r9;
};

/* On the stack of its thread, which alone touches it. */
struct up_run {
	struct bpf_run_ctx bpf;
	const void *tag;
	unsigned long plain_work;	/* while the task has this, a call needs no checks */
	struct pt_regs *regs;
	struct up_run_registers saved;
	int refusal;			/* if not 0, what each further call gives */
	int status;			/* of the ioctl */
	int error;			/* the program's errno */
	bool left;			/* the ioctl has had its exit work, and regs are not ours */
	bool ioctl_holds_file;
	u32 size;
	void *arguments, *allocation;
	u64 scratch;
	const struct bpf_prog *program;
	const struct bpf_array *globals;	/* the latest that a string was in, or NULL */
	unsigned long stack_top;	/* the program's frames lie below */
	struct list_head mappings;
	struct file *file;
	struct callback_head abandon;
	struct pt_regs spare;
};

/* What a program sees of a mapping. The pointer keeps the verifier from taking bytes for one. */
struct up_anycall_mapping {
	void *unused;
};

extern bool up_inner_plain[NR_syscalls];

/*
 * NULL for a program that was started some other way, as by BPF_PROG_TEST_RUN,
 * or that interrupts a run from a timer.
 */
static __always_inline struct up_run *up_run_current(void)
{
	struct up_run *run = (struct up_run *)current->bpf_ctx;

	return likely(run && run->tag == up_inner_plain && in_task()) ? run : NULL;
}

static inline void up_run_refuse_calls(struct up_run *run, int error)
{
	run->refusal = error;
	run->plain_work = UP_RUN_NOT_PLAIN;
}

static __always_inline bool up_run_is_behind(void)
{
	return unlikely((read_thread_flags() &
			 (_TIF_NEED_RESCHED | _TIF_SIGPENDING | _TIF_NOTIFY_SIGNAL)) ||
			READ_ONCE(current->task_works));
}

/* run.c */
void up_run_catch_up(struct up_run *run);

/* inner.c */
void up_inner_init(void);
long up_inner_call(struct up_run *run);
long up_inner_settle(struct up_run *run, long result);

/* mapping.c */
struct up_anycall_mapping *up_mapping_create(struct up_run *run, u64 address, u64 size, bool write);
void *up_mapping_bytes(struct up_anycall_mapping *handle, u64 size, bool write);
u64 up_mapping_room(struct up_run *run, u64 address);
void up_mapping_destroy(struct up_anycall_mapping *handle);
void up_mapping_destroy_all(struct up_run *run);

#endif
