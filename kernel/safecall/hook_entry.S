/* SPDX-License-Identifier: GPL-2.0 */
/* What ftrace calls directly, as the first instruction of ioctl's handler. %rdi is the pt_regs. */
#include <linux/cfi_types.h>
#include <linux/linkage.h>
#include <linux/objtool.h>
#include <asm/frame.h>
#include <asm/nospec-branch.h>

#include "../core/compat_asm.h"
#include "layout.h"

	.text

SYM_TYPED_FUNC_START(up_safe_hook_entry)
	UP_CALL_DEPTH_ACCOUNT
	cmpl	$UP_SAFE_GATE_REQUEST, UP_SAFE_REGS_SI(%rdi)
	je	.Lgate
	RET

.Lgate:
	FRAME_BEGIN
	push	%rdi
	call	up_safe_hook_call
	pop	%rdi
	FRAME_END
	test	%al, %al
	jz	1f
	/* Returning twice keeps the CPU's stack of return addresses in step. */
	movq	$.Lstand_in, (%rsp)
1:	RET
SYM_FUNC_END(up_safe_hook_entry)

/* Stands in for the rest of the handler. */
SYM_FUNC_START_LOCAL(up_safe_hook_return)
	/* The unwinder looks at the byte before a return address. */
	nop
.Lstand_in:
	ANNOTATE_NOENDBR
	xor	%eax, %eax
	RET
SYM_FUNC_END(up_safe_hook_return)
