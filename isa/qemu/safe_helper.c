/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* Safe functions: JMPS, RETS, and what they change elsewhere. README.md is the specification. */

#include "qemu/osdep.h"
#include "cpu.h"
#include "exec/cputlb.h"
#include "exec/exec-all.h"
#include "exec/helper-proto.h"
#include "helper-tcg.h"
#include "safe-architecture.h"

/* The control block is used in place. */
QEMU_BUILD_BUG_ON(HOST_BIG_ENDIAN);
QEMU_BUILD_BUG_ON(sizeof(struct safe_block) > SAFE_BLOCK_SIZE);

#define CONTROL_FLAGS (TF_MASK | IF_MASK | IOPL_MASK | NT_MASK | RF_MASK | AC_MASK | ID_MASK)
#define INHERITED_FLAGS (IF_MASK | IOPL_MASK)

#define FLAT_SEGMENT (DESC_G_MASK | DESC_P_MASK | DESC_S_MASK | DESC_A_MASK | DESC_DPL_MASK)

#define SYSCALL_REGISTERS \
    (BIT(R_EAX) | BIT(R_EDI) | BIT(R_ESI) | BIT(R_EDX) | BIT(R_R10) | BIT(R_R8) | BIT(R_R9))
#define SCRATCH_REGISTERS ((SYSCALL_REGISTERS & ~BIT(R_EAX)) | BIT(R_ECX) | BIT(R_R11))

/* The most that safe mode may do with a page. */
int safe_page_rights(int mmu_idx, uint64_t pte, bool user_page)
{
    if (!is_mmu_index_safe(mmu_idx)) {
        return PAGE_BITS;
    }
    if (user_page) {
        return mmu_idx == MMU_SAFE_OPEN_IDX ? PAGE_READ | PAGE_WRITE : 0;
    }
    return extract64(pte, SAFE_PTE_SAFE_BIT, 1) ? PAGE_BITS : 0;
}

/* The TLB keeps the entry bit and the ring, so that JMPS need not walk the tables. */
MemTxAttrs safe_page_attrs(MemTxAttrs attrs, int mmu_idx, uint64_t pte)
{
    if (is_mmu_index_safe(mmu_idx)) {
        attrs.target_tlb_bit0 = extract64(pte, SAFE_PTE_RING_SHIFT, 1);
        attrs.target_tlb_bit1 = extract64(pte, SAFE_PTE_RING_SHIFT + 1, 1);
        attrs.target_tlb_bit2 = extract64(pte, SAFE_PTE_ENTRY_BIT, 1);
    }
    return attrs;
}

/* The ring that an entry point runs in, or 3 if the address is in no entry page. */
static int entry_ring(CPUX86State *env, target_ulong address, uintptr_t ra)
{
    CPUTLBEntryFull *full;
    void *host;
    int flags = probe_access_full(env, address, MMU_INST_FETCH, MMU_SAFE_IDX, true,
                                  &host, &full, ra);

    if ((flags & TLB_INVALID_MASK) || !full->attrs.target_tlb_bit2) {
        return 3;
    }
    return full->attrs.target_tlb_bit1 << 1 | full->attrs.target_tlb_bit0;
}

static struct safe_block *control_block(CPUX86State *env, uintptr_t ra)
{
    struct safe_block *block = probe_write(env, env->safe_block, sizeof(*block), MMU_SAFE_IDX, ra);

    if (!block || block->depth > SAFE_DEPTH) {
        raise_exception_err_ra(env, EXCP0D_GPF, 0, ra);
    }
    return block;
}

static bool in_safe_mode(CPUX86State *env)
{
    return env->hflags & HF_SAFE_MASK;
}

static int current_ring(CPUX86State *env)
{
    return env->hflags & HF_CPL_MASK;
}

/* The selectors stay. QEMU takes the ring from the cached descriptor of SS. */
static void set_ring(CPUX86State *env, int ring)
{
    SegmentCache *ss = &env->segs[R_SS];

    cpu_x86_load_seg_cache(env, R_SS, ss->selector, ss->base, ss->limit,
                           deposit32(ss->flags, DESC_DPL_SHIFT, 2, ring));
    env->hflags = ring == 3 ? env->hflags & ~HF_SAFE_MASK : env->hflags | HF_SAFE_MASK;
}

static void clear_registers(CPUX86State *env, unsigned int mask)
{
    for (int i = 0; i < CPU_NB_REGS; i++) {
        if (mask & BIT(i)) {
            env->regs[i] = 0;
        }
    }
}

static bool is_permitted(const struct safe_block *block, uint64_t domain)
{
    return extract64(block->permits[domain / 64], domain % 64, 1);
}

void helper_jmps(CPUX86State *env, target_ulong target)
{
    uintptr_t ra = GETPC();
    bool nested = in_safe_mode(env);
    uint32_t flags = cpu_compute_eflags(env) & ~RF_MASK;
    struct safe_block *block;
    uint64_t domain;
    int ring;

    if (!env->safe_block || (!nested && current_ring(env) != 3)) {
        raise_exception_ra(env, EXCP06_ILLOP, ra);
    }
    block = control_block(env, ra);
    domain = (target - block->window) >> SAFE_DOMAIN_SHIFT;
    if (domain >= SAFE_DOMAINS || extract64(target, 0, SAFE_ENTRY_SHIFT)) {
        raise_exception_err_ra(env, EXCP0D_GPF, 0, ra);
    }
    if (!is_permitted(block, domain)) {
        raise_exception_ra(env, EXCP06_ILLOP, ra);
    }
    ring = entry_ring(env, target, ra);
    if (ring == 3 || block->depth == SAFE_DEPTH) {
        raise_exception_err_ra(env, EXCP0D_GPF, 0, ra);
    }

    block->frames[block->depth] = (struct safe_frame) {
        .target = target,
        .ip = env->eip + SAFE_INSN_SIZE,
        .sp = env->regs[R_ESP],
        .flags = flags,
        .ring = current_ring(env),
    };
    /* Another processor may be looking for calls in progress. */
    qatomic_store_release(&block->depth, block->depth + 1);
    if (!nested) {
        env->regs[R_ESP] = block->stack;
    }
    cpu_load_eflags(env, flags & INHERITED_FLAGS, CONTROL_FLAGS);
    set_ring(env, ring);
    env->eip = target;
}

void helper_rets(CPUX86State *env)
{
    uintptr_t ra = GETPC();
    struct safe_block *block;
    struct safe_frame frame;

    if (!in_safe_mode(env)) {
        raise_exception_ra(env, EXCP06_ILLOP, ra);
    }
    block = control_block(env, ra);
    if (!block->depth) {
        raise_exception_err_ra(env, EXCP0D_GPF, 0, ra);
    }
    frame = block->frames[block->depth - 1];
    qatomic_store_release(&block->depth, block->depth - 1);

    clear_registers(env, SCRATCH_REGISTERS);
    env->regs[R_ESP] = frame.sp;
    cpu_load_eflags(env, frame.flags, CONTROL_FLAGS);
    set_ring(env, frame.ring & 3);
    env->eip = frame.ip;
    if (!in_safe_mode(env) && block->attention) {
        raise_exception(env, EXCP06_ILLOP);
    }
}

/*
 * Moves the registers into the block, but for those in `shown`. What is left
 * looks like a ring-3 thread that stands at the outermost entry point.
 */
static struct safe_block *suspend(CPUX86State *env, enum safe_state state, unsigned int shown)
{
    int ring = current_ring(env);
    struct safe_block *block;

    /* First, so that a fault on the block is an ordinary one. */
    set_ring(env, 3);
    block = control_block(env, 0);
    for (int i = 0; i < CPU_NB_REGS; i++) {
        block->registers[i] = env->regs[i];
    }
    block->ip = env->eip;
    block->flags = cpu_compute_eflags(env);
    block->cs = env->segs[R_CS].selector;
    block->ss = env->segs[R_SS].selector;
    block->ring = ring;
    block->state = state;

    clear_registers(env, ~shown);
    env->regs[R_ESP] = block->frames[0].sp;
    cpu_load_eflags(env, block->frames[0].flags, CONTROL_FLAGS);
    env->eip = block->frames[0].target;
    return block;
}

void safe_before_event(CPUX86State *env, int *vector, int *is_int, int is_hw)
{
    struct safe_block *block;

    if (!in_safe_mode(env)) {
        return;
    }
    if (is_hw || (!*is_int && (*vector == EXCP08_DBLE || *vector == EXCP12_MCHK))) {
        suspend(env, SAFE_INTERRUPTED, 0);
        return;
    }
    block = suspend(env, SAFE_FAULTED, 0);
    /* A software interrupt counts as a bad instruction, whatever its number. */
    block->vector = *is_int ? EXCP06_ILLOP : *vector;
    block->address = 0;
    if (block->vector == EXCP0E_PAGE) {
        block->address = env->cr[2];
        env->cr[2] = 0;
    }
    *vector = EXCP06_ILLOP;
    *is_int = 0;
}

void safe_before_syscall(CPUX86State *env, int length, uintptr_t ra)
{
    if (!in_safe_mode(env)) {
        return;
    }
    if (control_block(env, ra)->attention) {
        raise_exception_ra(env, EXCP06_ILLOP, ra);
    }
    env->eip += length;
    suspend(env, SAFE_IN_SYSCALL, SYSCALL_REGISTERS);
    /* SYSCALL adds it again. */
    env->eip -= length;
}

/* The end of IRET and SYSRET. Where they meant to go in ring 3 does not matter. */
void safe_after_return(CPUX86State *env)
{
    target_ulong result = env->regs[R_EAX];
    struct safe_block *block;

    if (!env->safe_block || current_ring(env) != 3 || !(env->hflags & HF_LMA_MASK)) {
        return;
    }
    block = control_block(env, 0);
    if (block->state == SAFE_NOT_SUSPENDED) {
        return;
    }
    for (int i = 0; i < CPU_NB_REGS; i++) {
        env->regs[i] = block->registers[i];
    }
    if (block->state == SAFE_IN_SYSCALL) {
        env->regs[R_EAX] = result;
    }
    block->state = SAFE_NOT_SUSPENDED;

    cpu_x86_load_seg_cache(env, R_CS, block->cs, 0, UINT32_MAX,
                           FLAT_SEGMENT | DESC_CS_MASK | DESC_R_MASK | DESC_L_MASK);
    cpu_x86_load_seg_cache(env, R_SS, block->ss, 0, UINT32_MAX,
                           FLAT_SEGMENT | DESC_W_MASK | DESC_B_MASK);
    cpu_load_eflags(env, block->flags, CONTROL_FLAGS);
    set_ring(env, block->ring & 3);
    env->eip = block->ip;
}

void safe_cpuid(uint32_t leaf, uint32_t *eax, uint32_t *ebx, uint32_t *ecx, uint32_t *edx)
{
    size_t full, partial, elided;

    switch (leaf) {
    case SAFE_CPUID_LEAF:
        *eax = SAFE_CPUID_FLUSH_LEAF;
        *ebx = SAFE_CPUID_EBX;
        *ecx = SAFE_CPUID_ECX;
        *edx = SAFE_CPUID_EDX_SAFE;
        break;
    case SAFE_CPUID_FLUSH_LEAF:
        tlb_flush_counts(&full, &partial, &elided);
        *eax = full;
        *ebx = partial;
        *ecx = elided;
        *edx = 0;
        break;
    }
}

bool safe_rdmsr(CPUX86State *env)
{
    if ((uint32_t)env->regs[R_ECX] != SAFE_MSR_BLOCK) {
        return false;
    }
    env->regs[R_EAX] = (uint32_t)env->safe_block;
    env->regs[R_EDX] = env->safe_block >> 32;
    return true;
}

bool safe_wrmsr(CPUX86State *env, uint64_t value, uintptr_t ra)
{
    if ((uint32_t)env->regs[R_ECX] != SAFE_MSR_BLOCK) {
        return false;
    }
    if (value % SAFE_BLOCK_SIZE || in_safe_mode(env)) {
        raise_exception_err_ra(env, EXCP0D_GPF, 0, ra);
    }
    env->safe_block = value;
    return true;
}
