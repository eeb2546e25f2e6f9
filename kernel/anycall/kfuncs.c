// SPDX-License-Identifier: GPL-2.0
/*
 * The functions that programs call. They share a file because btf.sh describes
 * one object. For a buffer the verifier accepts a pointer that may be NULL, with
 * any size, so each of them checks.
 */
#include <linux/uaccess.h>

#include "../core/call.h"
#include "kfuncs.h"
#include "run.h"
#include "text.h"

/* The run, unless there is none. Does not return if a signal kills the thread. */
static __always_inline struct up_run *enter(void)
{
	struct up_run *run = up_run_current();

	if (likely(run) && up_run_is_behind())
		up_run_catch_up(run);
	return run;
}

/* This is what an inner call costs. Its fifth and sixth arguments are zero between calls. */
noinline notrace long up_anycall_syscall4(u64 a, u64 b, u64 c, u64 d, u64 nr)
{
	struct up_run *run = up_run_current();
	struct pt_regs *regs;
	long result;

	if (unlikely(!run))
		return -EPERM;
	regs = run->regs;
	regs->di = a;
	regs->si = b;
	regs->dx = c;
	regs->r10 = d;
	regs->orig_ax = nr;
	if (unlikely(nr >= NR_syscalls))
		return up_inner_call(run);
	nr = array_index_nospec(nr, NR_syscalls);
	if (unlikely(!up_inner_plain[nr] ||
		     READ_ONCE(current_thread_info()->syscall_work) != run->plain_work))
		return up_inner_call(run);
	result = up_private(sys_call)(regs, nr);
	if (up_run_is_behind())
		return up_inner_settle(up_run_current(), result);
	return result;
}

/* A kfunc takes at most five arguments. */
noinline notrace long up_anycall_syscall6(u64 *words, u32 words__sz, u64 nr)
{
	struct up_run *run = up_run_current();
	long result;

	if (!run)
		return -EPERM;
	if (words__sz != 6 * sizeof(*words))
		return -EINVAL;
	if (!words)
		return -EFAULT;
	run->regs->r8 = words[4];
	run->regs->r9 = words[5];
	result = up_anycall_syscall4(words[0], words[1], words[2], words[3], nr);
	run->regs->r8 = 0;
	run->regs->r9 = 0;
	return result;
}

noinline notrace long up_anycall_signal_pending(void)
{
	struct up_run *run = enter();

	if (!run)
		return true;
	/* As a return to user space would, or a long run holds up whoever changes a trampoline. */
	rcu_tasks_classic_qs(current, false);
	return run->refusal || task_sigpending(current);
}

noinline notrace u8 *up_anycall_arguments(const u64 rdwr_buf_size)
{
	struct up_run *run = up_run_current();

	if (!run)
		return NULL;
	if (rdwr_buf_size == run->size)
		return run->arguments;
	run->status = -EMSGSIZE;
	return NULL;
}

noinline notrace u8 *up_anycall_errno(const u64 rdwr_buf_size)
{
	struct up_run *run = up_run_current();

	return run && rdwr_buf_size == sizeof(run->error) ? (u8 *)&run->error : NULL;
}

noinline notrace u64 up_anycall_scratch(void)
{
	struct up_run *run = up_run_current();

	return run ? run->scratch : 0;
}

/* The verifier must assume that this writes the memory, and so drops what it knew of it. */
noinline notrace void up_anycall_forget(void *memory, u32 memory__sz)
{
}

/* The verifier has checked the program's side of each copy, which spares check_object_size(). */
noinline notrace long up_anycall_copy_in(void *to, u32 to__sz, u64 from)
{
	if (!to)
		return to__sz ? -EFAULT : 0;
	if (!enter()) {
		memset(to, 0, to__sz);
		return -EPERM;
	}
	if (to__sz == sizeof(u64))
		return get_user(*(u64 *)to, (u64 __user *)from);
	if (to__sz == sizeof(u32))
		return get_user(*(u32 *)to, (u32 __user *)from);
	return _copy_from_user(to, u64_to_user_ptr(from), to__sz) ? -EFAULT : 0;
}

noinline notrace long up_anycall_copy_out(void *from, u32 from__sz, u64 to)
{
	if (!enter())
		return -EPERM;
	if (!from)
		return from__sz ? -EFAULT : 0;
	if (from__sz == sizeof(u64))
		return put_user(*(u64 *)from, (u64 __user *)to);
	if (from__sz == sizeof(u32))
		return put_user(*(u32 *)from, (u32 __user *)to);
	return _copy_to_user(u64_to_user_ptr(to), from, from__sz) ? -EFAULT : 0;
}

/* Returns the length. Whatever happens, the rest of the buffer is zero and not stale stack. */
noinline notrace long up_anycall_string_in(void *to, u32 to__sz, u64 from)
{
	long length;
	u32 kept;

	if (!to)
		return -EFAULT;
	length = enter() ? strncpy_from_user(to, u64_to_user_ptr(from), to__sz) : -EPERM;
	if (length == to__sz)
		length = -ENAMETOOLONG;
	kept = max(length, 0L);
	memset(to + kept, 0, to__sz - kept);
	return length;
}

noinline notrace long up_anycall_string_length(u64 string, u64 limit)
{
	long size;

	if (!enter())
		return -EPERM;
	if (!limit)
		return 0;
	limit = min_t(u64, limit, INT_MAX);
	size = strnlen_user(u64_to_user_ptr(string), limit);
	return size ? min_t(long, size - 1, limit) : -EFAULT;
}

noinline notrace struct up_anycall_mapping *up_anycall_map(u64 address, u64 size, u64 write)
{
	struct up_run *run = enter();
	struct up_anycall_mapping *mapping;

	if (!run)
		return NULL;
	mapping = up_mapping_create(run, address, size, write);
	if (!IS_ERR(mapping))
		return mapping;
	run->error = -PTR_ERR(mapping);
	return NULL;
}

noinline notrace u8 *up_anycall_writable(struct up_anycall_mapping *mapping,
					 const u64 rdwr_buf_size)
{
	return up_mapping_bytes(mapping, rdwr_buf_size, true);
}

noinline notrace u8 *up_anycall_readable(struct up_anycall_mapping *mapping,
					 const u64 rdonly_buf_size)
{
	return up_mapping_bytes(mapping, rdonly_buf_size, false);
}

noinline notrace void up_anycall_unmap(struct up_anycall_mapping *mapping)
{
	up_mapping_destroy(mapping);
}

/* The string functions. text.h says what their addresses may be. They set errno themselves. */

noinline notrace long up_anycall_length(u64 text, u64 limit)
{
	struct up_run *run = up_run_current();

	return run ? up_text_length(run, text, limit) : 0;
}

noinline notrace long up_anycall_find_byte(u64 text, u64 limit, u64 byte, u64 flags)
{
	struct up_run *run = up_run_current();

	return run ? up_text_find_byte(run, text, limit, byte, flags) : -1;
}

noinline notrace long up_anycall_find_string(u64 text, u64 wanted)
{
	struct up_run *run = up_run_current();

	return run ? up_text_find_string(run, text, wanted) : -1;
}

noinline notrace long up_anycall_span(u64 text, u64 set, u64 inside)
{
	struct up_run *run = up_run_current();

	return run ? up_text_span(run, text, set, inside) : 0;
}

noinline notrace long up_anycall_compare(u64 left, u64 right, u64 limit, u64 flags)
{
	struct up_run *run = up_run_current();

	return run ? up_text_compare(run, left, right, limit, flags) : -1;
}

noinline notrace u64 up_anycall_parse(u64 *length, u32 length__sz, u64 text, u64 base,
				      u64 is_signed)
{
	struct up_run *run = up_run_current();

	if (!run || !length || length__sz != sizeof(*length))
		return 0;
	return up_text_parse(run, text, base, is_signed, length);
}

/* Those that write the program's memory leave out the first @offset bytes of the buffer. */
noinline notrace long up_anycall_move(void *to, u32 to__sz, u64 offset, u64 from)
{
	struct up_run *run = enter();

	if (!run || offset >= to__sz)
		return run ? 0 : -1;
	if (!to)
		return up_text_fail(run, EFAULT);
	return up_text_move_own(run, to + offset, from, to__sz - offset);
}

noinline notrace long up_anycall_move_user(u64 to, u64 size, u64 from)
{
	struct up_run *run = enter();

	return run ? up_text_move_user(run, to, from, size) : -1;
}

noinline notrace void up_anycall_fill(void *to, u32 to__sz, u64 offset, u64 byte)
{
	if (enter() && to && offset < to__sz)
		memset(to + offset, byte, to__sz - offset);
}

noinline notrace long up_anycall_fill_user(u64 to, u64 size, u64 byte)
{
	struct up_run *run = up_run_current();

	return run ? up_text_fill_user(run, to, byte, size) : -1;
}

static long format(struct up_destination to, const u64 *words, u32 size)
{
	struct up_run *run = up_run_current();

	if (!run)
		return -1;
	if (!words || size < sizeof(*words))
		return up_text_fail(run, EINVAL);
	return up_format(run, to, words, size / sizeof(*words));
}

/* A NULL buffer counts as a user address that cannot be written. */
noinline notrace long up_anycall_format(void *to, u32 to__sz, u64 offset, u64 *words,
					u32 words__sz)
{
	u64 skipped = to ? min_t(u64, offset, to__sz) : 0;

	return format((struct up_destination){ to + skipped, U64_MAX, to__sz - skipped }, words,
		      words__sz);
}

noinline notrace long up_anycall_format_user(u64 to, u64 size, u64 *words, u32 words__sz)
{
	return format((struct up_destination){ NULL, to, size }, words, words__sz);
}
