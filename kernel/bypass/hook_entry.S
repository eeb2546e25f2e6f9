/* SPDX-License-Identifier: GPL-2.0 */
/* What ftrace calls directly, as the first instruction of syscall_user_dispatch(). */
#include <linux/linkage.h>
#include <linux/objtool.h>
#include <asm/frame.h>
#include <asm/nospec-branch.h>

#include "../core/compat_asm.h"

	.text

SYM_FUNC_START(up_hook_entry)
	FRAME_BEGIN
	UP_CALL_DEPTH_ACCOUNT
	push	%rdi
	call	up_hook_enter
	pop	%rdi
	FRAME_END
	test	%al, %al
	jz	1f
	/* Returning twice keeps the CPU's stack of return addresses in step. */
	movq	$up_hook_handled, (%rsp)
1:	RET
SYM_FUNC_END(up_hook_entry)

/* Stands in for the rest of the function. */
SYM_FUNC_START_LOCAL(up_hook_handled)
	mov	$1, %eax
	RET
SYM_FUNC_END(up_hook_handled)
