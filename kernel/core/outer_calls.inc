/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * The calls that replace the task, its registers, its code or how it is entered.
 * A program that asks for one is told that it is refused, rather than unknown.
 */
__NR_clone,
__NR_clone3,
__NR_fork,
__NR_vfork,
__NR_execve,
__NR_execveat,
__NR_exit,
__NR_exit_group,
__NR_rt_sigreturn,
__NR_restart_syscall,
__NR_prctl,
__NR_arch_prctl,
__NR_personality,
__NR_seccomp,
__NR_ptrace,
__NR_rseq,
__NR_iopl,
__NR_ioperm,
__NR_modify_ldt,
__NR_setitimer,
__NR_perf_event_open,
__NR_init_module,
__NR_finit_module,
__NR_delete_module,
__NR_reboot,
__NR_kexec_load,
__NR_kexec_file_load,
__NR_mmap,
__NR_munmap,
__NR_mremap,
__NR_mprotect,
__NR_brk,
__NR_remap_file_pages,
__NR_shmat,
__NR_shmdt,
__NR_pkey_mprotect,
__NR_pkey_alloc,
__NR_pkey_free,
#ifdef __NR_map_shadow_stack
__NR_map_shadow_stack,
#endif
#ifdef __NR_uretprobe
__NR_uretprobe,
#endif
