/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* Safe functions: what the rest of the x86 target calls. */
#ifndef I386_SAFE_H
#define I386_SAFE_H

/* In a translation block's flags, so safe code is never mistaken for the kernel's. */
#define HF_SAFE_MASK (1 << 29)

/*
 * Safe mode has TLBs of its own, so entering and leaving it flushes nothing.
 * The second is for EFLAGS.AC. Odd indexes would mean 32-bit addresses.
 */
#define MMU_SAFE_IDX      8
#define MMU_SAFE_OPEN_IDX 10

static inline bool is_mmu_index_safe(int mmu_index)
{
    return mmu_index >= MMU_SAFE_IDX;
}

int safe_page_rights(int mmu_idx, uint64_t pte, bool user_page);
MemTxAttrs safe_page_attrs(MemTxAttrs attrs, int mmu_idx, uint64_t pte);

void safe_cpuid(uint32_t leaf, uint32_t *eax, uint32_t *ebx, uint32_t *ecx, uint32_t *edx);
bool safe_rdmsr(CPUArchState *env);
bool safe_wrmsr(CPUArchState *env, uint64_t value, uintptr_t ra);

void safe_before_event(CPUArchState *env, int *vector, int *is_int, int is_hw);
void safe_before_syscall(CPUArchState *env, int length, uintptr_t ra);
void safe_after_return(CPUArchState *env);

#endif
