// SPDX-License-Identifier: GPL-2.0
#include "call.h"

bool up_call_inner[NR_syscalls] __ro_after_init;

void __init up_call_init(void)
{
	/* These replace the task, its registers, its code or how it is entered. */
	static const unsigned short outer[] __initconst = {
		__NR_clone, __NR_clone3, __NR_fork, __NR_vfork, __NR_execve, __NR_execveat,
		__NR_exit, __NR_exit_group, __NR_rt_sigreturn, __NR_restart_syscall,
		__NR_prctl, __NR_arch_prctl, __NR_personality, __NR_seccomp, __NR_ptrace,
		__NR_rseq, __NR_iopl, __NR_ioperm, __NR_modify_ldt,
		__NR_setitimer, __NR_perf_event_open,
		__NR_init_module, __NR_finit_module, __NR_delete_module,
		__NR_reboot, __NR_kexec_load, __NR_kexec_file_load,
		__NR_mmap, __NR_munmap, __NR_mremap, __NR_mprotect, __NR_brk,
		__NR_remap_file_pages, __NR_shmat, __NR_shmdt,
		__NR_pkey_mprotect, __NR_pkey_alloc, __NR_pkey_free,
#ifdef __NR_map_shadow_stack
		__NR_map_shadow_stack,
#endif
#ifdef __NR_uretprobe
		__NR_uretprobe,
#endif
	};
	unsigned int i;

	memset(up_call_inner, true, sizeof(up_call_inner));
	for (i = 0; i < ARRAY_SIZE(outer); i++)
		up_call_inner[outer[i]] = false;
}

/* Returns whether the call is to be made. */
static bool filter(void)
{
	unsigned long sleeps = current->nvcsw;
	bool allowed = up_private(__secure_computing)(NULL) != -1;

	/*
	 * It may have stopped for a tracer, which can change any register and be
	 * gone again. Asking for exit work makes our caller look at them afresh.
	 */
	if (current->nvcsw != sleeps)
		set_thread_flag(TIF_NOTIFY_RESUME);
	return allowed;
}

void up_call_make_checked(struct pt_regs *regs)
{
	unsigned int nr;

	/* What the entry code leaves there, for a filter that skips the call. */
	regs->ax = -ENOSYS;
	if (test_syscall_work(SECCOMP) && !filter())
		return;
	/* A tracer that attached just now may have changed it, for SECCOMP_RET_TRACE. */
	nr = syscall_get_nr(current, regs);
	if (audit_context())
		up_private(__audit_syscall_entry)(nr, regs->di, regs->si, regs->dx, regs->r10);
	if (nr < NR_syscalls)
		regs->ax = up_private(x64_sys_call)(regs, array_index_nospec(nr, NR_syscalls));
}
