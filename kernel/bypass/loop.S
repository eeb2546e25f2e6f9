/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The loop that enters images and makes the calls that they reach. It is what a
 * bypassed call costs, so it jumps where C would call and return, and it keeps
 * one set of slots for all its runs. verifier/link.h says what an image expects.
 *
 * An image that has reached a call with the usual number leaves by a shortcut,
 * which does what up_run_ran() would. All else is left to run.c.
 *
 *	%r15	the task's pt_regs
 *	%r12	the task
 *	%r13	the chain
 *	%r14	the site of the latest call
 */
#include <linux/linkage.h>
#include <linux/objtool.h>
#include <asm/alternative.h>
#include <asm/cpufeatures.h>
#include <asm/frame.h>
#include <asm/nospec-branch.h>
#include <asm/percpu.h>
#include <asm/unwind_hints.h>

#include ".offsets.inc"
#include "../core/compat_asm.h"

#define FRAME_CHAIN	(FRAME_REGS + 8)
#define FRAME_BP	(FRAME_REGS + 16)
	.set	FRAME_BYTES, FRAME_REGS + 24

#define running(field)	PER_CPU_VAR(up_running + RUNNING_##field)

.macro IN_FRAME
	UNWIND_HINT sp_reg=ORC_REG_SP sp_offset=FRAME_BYTES+8 type=UNWIND_HINT_TYPE_CALL
.endm

.macro AFTER_IMAGE
	IN_FRAME
	ANNOTATE_NOENDBR
#ifdef CONFIG_FRAME_POINTER
	mov	FRAME_BP(%rsp), %rbp
#endif
	mov	FRAME_CHAIN(%rsp), %r13
	mov	CHAIN_TASK(%r13), %r12
.endm

/* As up_run_end(). If a softirq or the scheduler is waiting, it needs a CATCH_UP at \late. */
.macro END_RUN late
#if RUNS_ARE_TRACKED
	call	up_run_end
#else
	movq	$0, running(TASK)
	/* Not yet preemptible, or a softirq that is waiting could be left on this CPU. */
	UP_PREEMPT_SIZED(sub) $(RUN_COUNT - 1), UP_PREEMPT_COUNT
	cmpw	$0, UP_SOFTIRQ_PENDING
	jne	\late\()_softirq
	/* The count is zero only if the scheduler wants the CPU. */
	UP_PREEMPT_SIZED(dec) UP_PREEMPT_COUNT
	jz	\late
#endif
.endm

.macro CATCH_UP late, then
#if !RUNS_ARE_TRACKED
\late:
	UP_PREEMPT_SIZED(inc) UP_PREEMPT_COUNT
\late\()_softirq:
	UP_PREEMPT_SIZED(add) $(RUN_COUNT - 1), UP_PREEMPT_COUNT
	call	up_run_end
	jmp	\then
#endif
.endm

/* In: the call's number in %rax, and which of the trace's calls it is in %rcx. */
.macro SHORTCUT name
.Lshortcut_\name:
	AFTER_IMAGE
	testl	$SIGNAL_WORK, TASK_FLAGS(%r12)
	jnz	.Lran
	mov	CHAIN_SHORTCUT_WORK(%r13), %rdx
	cmp	%rdx, TASK_WORK(%r12)
	jne	.Lfilter_\name
.Lallowed_\name:
	mov	running(TRACE), %rdx
	mov	TRACE_SITES(%rdx, %rcx, 8), %r14
	mov	TRACE_TALLY(%rdx), %rdx
	incq	%gs:TALLY_BYPASSED(%rdx)
	mov	%r14, CHAIN_SITE(%r13)

	/* What the syscall instruction does. */
	mov	%rax, REGS_ORIG_AX(%r15)
	mov	SITE_IP(%r14), %rdx
	mov	%rdx, REGS_IP(%r15)
	UP_IF_FRED 1f
	mov	%rdx, REGS_CX(%r15)
	mov	REGS_FLAGS(%r15), %rdx
	mov	%rdx, REGS_R11(%r15)
1:

	END_RUN	.Lcatch_up_\name
.Lcall_\name:
	mov	%r15, %rdi
	call	__SCT__up_handler_\name
	mov	%rax, REGS_AX(%r15)
	decl	CHAIN_LEFT(%r13)
	jnz	.Lnext
	jmp	.Lleave

	CATCH_UP .Lcatch_up_\name, .Lcall_\name

	/* As up_filter_always_allows(), and then up_call_filtered(). */
.Lfilter_\name:
	or	$WORK_SECCOMP, %rdx
	cmp	%rdx, TASK_WORK(%r12)
	jne	.Lran
	cmpl	$MODE_FILTER, TASK_SECCOMP_MODE(%r12)
	jne	.Lran
	mov	TASK_FILTER_COUNT(%r12), %esi
	mov	up_filter_cache(%rip), %rdi
	test	%rdi, %rdi
	jz	.Lran
	add	TASK_FILTER(%r12), %rdi
	mov	%eax, %edx
	shr	$5, %edx
	mov	(%rdi, %rdx, 4), %edx
	bt	%eax, %edx
	jnc	.Lran
	bts	$63, %rsi
	mov	%rsi, REGS_AX(%r15)
	jmp	.Lallowed_\name

	.pushsection .rodata
	.quad	.Lshortcut_\name
	.popsection
	/* objtool makes the static call a direct one only if this file names its key. */
	.pushsection .discard.addressable, "aw"
	.quad	__SCK__up_handler_\name
	.popsection
.endm

	.section .rodata
	.balign	8
	.globl	up_loop_shortcuts
up_loop_shortcuts:

	.text

/* Apart from the body, whose unwind hints could not say where it has saved registers. */
SYM_FUNC_START(up_loop)
	push	%rbp
#ifdef CONFIG_FRAME_POINTER
	mov	%rsp, %rbp
#endif
	push	%rbx
	push	%r12
	push	%r13
	push	%r14
	push	%r15
	call	up_loop_body
	pop	%r15
	pop	%r14
	pop	%r13
	pop	%r12
	pop	%rbx
	pop	%rbp
	RET
SYM_FUNC_END(up_loop)

/* objtool lets a function call other code only through a global symbol. */
UP_CALLED_CODE_START(up_loop_body)
	UNWIND_HINT_FUNC
	mov	%rdi, %r13
	mov	CHAIN_TASK(%r13), %r12
	mov	CHAIN_REGS(%r13), %r15
	sub	$FRAME_BYTES, %rsp
	IN_FRAME
#ifdef CONFIG_FRAME_POINTER
	mov	%rbp, FRAME_BP(%rsp)
#endif
	mov	%r13, FRAME_CHAIN(%rsp)
	mov	%r15, FRAME_REGS(%rsp)
	movabs	$(-1 << ADDRESS_BITS), %rax
	mov	%rax, SLOT_HIGH(%rsp)
	not	%rax
	mov	%rax, SLOT_LOW(%rsp)
	mov	CHAIN_FS_BASE(%r13), %rax
	mov	%rax, SLOT_FS(%rsp)
	/* A trace may read a slot that it has not written. */
	.set	.Lslot, 0
	.rept	SLOT_FS / 8
	movq	$0, .Lslot(%rsp)
	.set	.Lslot, .Lslot + 8
	.endr
	mov	CHAIN_SITE(%r13), %r14

.Lnext:
	IN_FRAME
#if RUNS_ARE_TRACKED
	call	up_run_begin
#else
	UP_PREEMPT_SIZED(add) $RUN_COUNT, UP_PREEMPT_COUNT
	mov	%r12, running(TASK)
#endif
	mov	SITE_TRACE(%r14), %rax
	test	%rax, %rax
	jz	.Lno_trace
.Lenter:
	IN_FRAME
	mov	%rax, running(TRACE)
	mov	TRACE_BLOCKERS(%rax), %esi
	mov	TRACE_ENTRY(%rax), %rax
	JMP_NOSPEC rax

.Lno_trace:
	END_RUN	.Lcatch_up
	jmp	.Lleave
	CATCH_UP .Lcatch_up, .Lleave

SYM_INNER_LABEL(up_loop_held, SYM_L_GLOBAL)
	AFTER_IMAGE
	mov	%r13, %rdi
	call	up_run_held
	jmp	.Lgo_on

/* The shortcut for ioctl, whose arguments say how it is made. */
SYM_INNER_LABEL(up_loop_ioctl, SYM_L_GLOBAL)
	AFTER_IMAGE
	testl	$SIGNAL_WORK, TASK_FLAGS(%r12)
	jnz	.Lran
	mov	CHAIN_SHORTCUT_WORK(%r13), %rdx
	cmp	%rdx, TASK_WORK(%r12)
	jne	.Lran
	mov	%r13, %rdi
	mov	%rcx, %rsi
	call	up_gate_reached
	mov	FRAME_REGS(%rsp), %r15
	mov	UP_CURRENT, %r12
	test	%rax, %rax
	js	.Lenter
	jz	.Lleave
	mov	FRAME_CHAIN(%rsp), %r13
	jmp	.Lran

SYM_INNER_LABEL(up_loop_ran, SYM_L_GLOBAL)
	AFTER_IMAGE
.Lran:
	mov	%r13, %rdi
	mov	SLOT_EXIT(%rsp), %esi
	mov	SLOT_TARGET(%rsp), %rdx
	call	up_run_ran
.Lgo_on:
	test	%rax, %rax
	jnz	.Lenter
.Lleave:
	IN_FRAME
	add	$FRAME_BYTES, %rsp
	RET

#define HANDLER(n) SHORTCUT n
#include "handlers.inc"
SYM_CODE_END(up_loop_body)
