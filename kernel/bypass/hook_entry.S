/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What ftrace calls directly, as the first instruction of syscall_user_dispatch().
 *
 * The quick way only counts a call, if its site has no trace and is not being
 * sampled. To leave a call native is right in any state, and the thread's state is
 * looked at again by the end of its window. A site with a trace goes to chain.c, and
 * all else to hook.c, unless the thread only counts its calls.
 *
 *	%rdi	the task's pt_regs
 *	%rsi	its thread, or 0
 *	%rdx	the site
 */
#include <linux/cfi_types.h>
#include <linux/linkage.h>
#include <linux/objtool.h>
#include <asm/frame.h>
#include <asm/nospec-branch.h>
#include <asm/percpu.h>

#include ".offsets.inc"
#include "../core/compat_asm.h"

.macro CALL_KEEPING_REGS function
	FRAME_BEGIN
	push	%rdi
	call	\function
	pop	%rdi
	FRAME_END
.endm

	.text

SYM_TYPED_FUNC_START(up_hook_entry)
	UP_CALL_DEPTH_ACCOUNT
	UP_PREEMPT_SIZED(inc) UP_PREEMPT_COUNT
	mov	UP_CURRENT, %rax
	imul	$HASH_FACTOR, %eax, %ecx
	shr	$(32 - THREAD_BITS), %ecx
	mov	up_threads(, %rcx, 8), %rsi
.Lthread:
	test	%rsi, %rsi
	jz	.Lslow
	cmp	%rax, THREAD_TASK(%rsi)
	jne	.Lnext_thread
	mov	THREAD_STAGE_CALLS(%rsi), %eax
	cmp	THREAD_QUICK_UNTIL(%rsi), %eax
	jae	.Lnot_quick
	cmpl	$NR_PRCTL, REGS_ORIG_AX(%rdi)
	je	.Lslow

	mov	REGS_IP(%rdi), %rax
	imul	$HASH_FACTOR, %eax, %ecx
	shr	$(32 - SITE_BITS), %ecx
	mov	THREAD_PROCESS(%rsi), %rdx
	mov	PROCESS_SITES(%rdx, %rcx, 8), %rdx
.Lsite:
	test	%rdx, %rdx
	jz	.Lslow
	cmp	%rax, SITE_IP(%rdx)
	jne	.Lnext_site
	cmpq	$0, SITE_TRACE(%rdx)
	jne	.Lchain
	mov	SITE_SKIP_CALLS(%rdx), %eax
	sub	$1, %eax
	jb	.Lslow

	mov	%eax, SITE_SKIP_CALLS(%rdx)
	incq	SITE_NATIVE(%rdx)
	incl	THREAD_STAGE_CALLS(%rsi)
	incq	THREAD_ENTERED(%rsi)
	mov	THREAD_TOTALS(%rsi), %rax
	incq	%gs:TOTALS_ENTERED(%rax)
.Lcounted:
	/* The count is zero only if the scheduler wants the CPU. */
	UP_PREEMPT_SIZED(dec) UP_PREEMPT_COUNT
	jz	.Lyield
	RET

	/* Each begins with its node in the table, and that with the next node. */
.Lnext_thread:
	mov	(%rsi), %rsi
	jmp	.Lthread
.Lnext_site:
	mov	(%rdx), %rdx
	jmp	.Lsite

.Lnot_quick:
	cmpb	$0, THREAD_ONLY_COUNTS(%rsi)
	je	.Lslow
	/* A prctl can take the hook away. A resting thread is armed anew when it wakes. */
	cmpl	$NR_PRCTL, REGS_ORIG_AX(%rdi)
	jne	.Lcount
	cmpb	$0, THREAD_RESTING(%rsi)
	je	.Lslow
.Lcount:
	mov	THREAD_SESSION(%rsi), %rax
	mov	SESSION_TIMES(%rax), %rax
	incq	%gs:TIMES_COUNTED(%rax)
	jmp	.Lcounted

.Lyield:
	CALL_KEEPING_REGS up_hook_yield
	RET

.Lchain:
	CALL_KEEPING_REGS up_chain_enter_quickly
	jmp	.Lreturn
.Lslow:
	CALL_KEEPING_REGS up_hook_enter
.Lreturn:
	test	%eax, %eax
	js	1f
	/* Returning twice keeps the CPU's stack of return addresses in step. */
	movq	$.Lstand_in, (%rsp)
1:	RET
SYM_FUNC_END(up_hook_entry)

/* Stands in for the rest of the function, which would raise SIGSYS in a thread just disarmed. */
SYM_FUNC_START_LOCAL(up_hook_return)
	/* The unwinder looks at the byte before a return address. */
	nop
.Lstand_in:
	ANNOTATE_NOENDBR
	RET
SYM_FUNC_END(up_hook_return)
