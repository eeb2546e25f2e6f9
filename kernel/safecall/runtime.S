/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Templates, never run in place: the runtime, which each library gets as the
 * page before its code, and the stub that stands at each entry point.
 */
#include <linux/errno.h>
#include <linux/linkage.h>
#include <asm/processor-flags.h>

#include "../uapi/underpass_safecall.h"
#include "layout.h"

#define JMPS_RAX	.byte 0x0f, SAFE_OPCODE, SAFE_MODRM_JMPS
#define RETS		.byte 0x0f, SAFE_OPCODE, SAFE_MODRM_RETS
#define LABEL(name)	.globl name; name:

	.section .rodata

LABEL(up_safe_runtime)
	cmpq	$0, UP_SAFE_CALL_LIBRARY(%r15)
	je	.Lnative
	/* On to up_safe_service(), by a retpoline. */
	mov	%r15, %r8
	mov	.Lservice(%rip), %rax
	call	1f
	int3
1:	mov	%rax, (%rsp)
	ret
	int3

.Lnative:
	mov	%edi, %edi
	cmp	$UP_SAFE_PROCESS, %edi
	ja	1f
	mov	%r15, %rax
	and	$-UP_SAFE_THREAD_SIZE, %rax
	mov	UP_SAFE_THREAD_IDS(%rax, %rdi, 4), %eax
	ret
1:	push	%rcx
	push	%rdx
	push	%rsi
	push	%rdi

/*
 * Any fault from here on asks the module for the service that has just been
 * pushed. So these paths need only do what usually happens.
 */
LABEL(up_safe_runtime_asks)
	cmp	$UP_SAFE_READ, %edi
	je	.Lread
	cmp	$UP_SAFE_WRITE, %edi
	je	.Lwrite
	cmp	$UP_SAFE_CALL, %edi
	je	.Lcall
	cmp	$UP_SAFE_SYSCALL, %edi
	je	.Lsyscall
.Lask:
	ud2

.Lcall:
	mov	%rsi, %rax
	mov	(%rdx), %rdi
	mov	8(%rdx), %rsi
	mov	24(%rdx), %rcx
	mov	16(%rdx), %rdx
	JMPS_RAX
	jmp	.Lanswered

.Lsyscall:
	cmp	$UP_SAFE_SYSCALLS, %rsi
	jae	.Lask
	lea	.Lsyscalls(%rip), %rax
	cmpb	$0, (%rax, %rsi)
	je	.Lask
	mov	%rsi, %rax
	mov	(%rdx), %rdi
	mov	8(%rdx), %rsi
	mov	24(%rdx), %r10
	mov	32(%rdx), %r8
	mov	40(%rdx), %r9
	mov	16(%rdx), %rdx
	syscall
	jmp	.Lanswered

.Lread:
	mov	%rdx, %rax
	jmp	1f
.Lwrite:
	mov	%rsi, %rax
	/* The caller's buffer must lie in the lower half, where nothing is safe. */
1:	cmp	$UP_SAFE_MAX_COPY, %rcx
	ja	.Lask
	add	%rcx, %rax
	jc	.Lask
	js	.Lask
	mov	%rsi, %rdi
	mov	%rdx, %rsi
	/* Rings 1 and 2 have no stac. */
	pushf
	pop	%rax
	push	%rax
	orl	$X86_EFLAGS_AC, (%rsp)
	popf
	rep movsb
	push	%rax
	popf
	xor	%eax, %eax

LABEL(up_safe_runtime_answered)
.Lanswered:
	add	$32, %rsp
	ret

/* Ends a native call that faulted. The stack is as the stub left it. */
LABEL(up_safe_runtime_abort)
	add	$UP_SAFE_CALL_SAVED, %rsp
	pop	%r15
	pop	%r14
	pop	%r13
	pop	%r12
	pop	%rbp
	pop	%rbx
LABEL(up_safe_runtime_rets)
	RETS

/* The function of the entry points that a library has no use for. */
LABEL(up_safe_runtime_unused)
	endbr64
	mov	$-ENOSYS, %rax
	ret
	int3

LABEL(up_safe_runtime_service)
.Lservice:
	.quad	0
/* Which system calls native code makes by itself. */
LABEL(up_safe_runtime_syscalls)
.Lsyscalls:
	.fill	UP_SAFE_SYSCALLS
LABEL(up_safe_runtime_end)

/* The function keeps all but %r15, so the rest are saved only against a fault. */
LABEL(up_safe_stub)
	push	%rbx
	push	%rbp
	push	%r12
	push	%r13
	push	%r14
	push	%r15
	push	$0
	push	$0
	mov	%rsp, %r15
	.byte	0xe8, 0, 0, 0, 0	/* call */
LABEL(up_safe_stub_return)
	mov	UP_SAFE_CALL_SAVED(%rsp), %r15
	RETS
LABEL(up_safe_stub_end)
