/* SPDX-License-Identifier: GPL-2.0 */
/* anycall: runs BPF programs that make system calls. */
#ifndef UP_ANYCALL_H
#define UP_ANYCALL_H

#include <linux/fs.h>
#include <linux/kref.h>

#include "../core/registry.h"

struct bpf_prog;

struct up_program {
	struct up_listing listing;
	struct kref ref;		/* the registry's, and one for each bound file */
	struct bpf_prog *bpf;
	bool holds_module;		/* as the kernel makes a caller of our kfuncs do */
	bool has_atomics;
	bool has_globals;		/* that it can write */
	u32 flags;
	u64 fingerprint;
	u64 __percpu *runs;
};

/* What a bound file has as its private data. */
struct up_binding {
	struct up_program *program;	/* held */
	unsigned long revocations;	/* the program's, when the grants were last checked */
};

/* admit.c */
bool up_admit(struct up_program *program, bool published, char *reason);

/* btf.c */
void up_btf_init(void);
const char *up_btf_objection(void);

/* device.c */
int up_anycall_init(void);
void up_anycall_exit(void);
long up_anycall_control(unsigned int cmd, void __user *user);

/* program.c */
int up_program_load(struct up_anycall_load *request);
int up_program_unload(const struct up_anycall_name *name);
void up_program_unload_all(void);
int up_program_regrant(const struct up_regrant *change);
struct up_program *up_program_find(const struct up_anycall_name *name, unsigned long *revocations);
struct up_program *up_program_next(const struct up_anycall_name *name);
void up_program_describe(const struct up_program *program, struct up_anycall_program *out);
void up_program_put(struct up_program *program);

/* run.c */
int up_run_init(void);
void up_run_exit(void);
long up_run_program(struct file *file, struct up_program *program,
		    struct up_anycall_run __user *user);

#endif
