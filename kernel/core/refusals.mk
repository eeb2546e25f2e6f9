# SPDX-License-Identifier: GPL-2.0
# The kernels that the module cannot support.

up_refuse = $(error underpass cannot be built for this kernel: $(1))
up_require = $(if $(CONFIG_$(1)),,$(call up_refuse,it lacks CONFIG_$(1)))

ifneq ($(shell [ $(VERSION) -gt 6 ] || [ $(VERSION) = 6 -a $(PATCHLEVEL) -ge 1 ] && echo y),y)
$(call up_refuse,it is Linux $(VERSION).$(PATCHLEVEL) and the oldest that will do is 6.1)
endif
ifdef CONFIG_PREEMPT_RT
$(call up_refuse,it has PREEMPT_RT and a trace runs with preemption off)
endif
ifneq ($(CONFIG_CFI)$(CONFIG_CFI_CLANG),)
$(call up_refuse,it has kCFI or FineIBT and a trace has no type hash before its entry)
endif
ifneq ($(CONFIG_DEBUG_RSEQ)$(CONFIG_RSEQ_DEBUG_DEFAULT_ENABLE),)
$(call up_refuse,it debugs rseq and would kill a program whose trace ends in a critical section)
endif
ifdef CONFIG_UNWINDER_GUESS
$(call up_refuse,it has UNWINDER_GUESS and an interrupt has to find the trace that it has stopped)
endif
ifdef CONFIG_ARCH_SUPPORTS_SYSCALL_USER_DISPATCH
$(call up_require,SYSCALL_USER_DISPATCH)
endif
$(foreach option,X86_64 SMP KPROBES KALLSYMS DYNAMIC_FTRACE_WITH_DIRECT_CALLS TRACEPOINTS \
	SECCOMP_FILTER AUDITSYSCALL PERF_EVENTS MMU_NOTIFIER FILE_LOCKING FSNOTIFY CGROUPS MEMBARRIER, \
	$(call up_require,$(option)))
