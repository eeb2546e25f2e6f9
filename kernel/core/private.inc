/* SPDX-License-Identifier: GPL-2.0 */
/* The functions that the kernel does not export: our name for each, and the kernel's. */
PRIVATE(seccomp, UP_SECCOMP);
PRIVATE(poke_sync, UP_POKE_SYNC);
PRIVATE(vmalloc_range, UP_VMALLOC_RANGE);
PRIVATE(trace_entry, UP_TRACE_ENTRY);
#ifdef UP_HAS_EXIT_WORK
PRIVATE(exit_work, syscall_exit_to_user_mode_work);
#else
PRIVATE(trace_exit, UP_TRACE_EXIT);
PRIVATE(exit_loop, exit_to_user_mode_loop);
#ifdef CONFIG_USER_RETURN_NOTIFIER
PRIVATE(return_notifiers, fire_user_return_notifiers);
#endif
#endif

#define SAME(name) PRIVATE(name, name)
SAME(__audit_syscall_entry);
SAME(__audit_syscall_exit);
#ifdef UP_WITH_JMPS
SAME(__flush_tlb_all);
#endif
SAME(insn_decode);
SAME(perf_event_overflow);
SAME(pidfd_get_pid);
SAME(set_memory_nx);
SAME(set_memory_ro);
SAME(set_memory_x);
SAME(switch_fpu_return);
SAME(task_call_func);
SAME(task_sched_runtime);
SAME(task_work_add);
SAME(task_work_cancel_match);
SAME(task_work_run);
SAME(text_poke_copy);
SAME(text_poke_set);
SAME(vunmap_range);
SAME(wake_up_state);
#undef SAME
