/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The functions that programs call. sdk/anycall declares them for its side.
 *
 * The verifier goes by the names of parameters: NAME__sz bounds the memory before
 * it, and rdwr_buf_size or rdonly_buf_size is the constant size of what is returned.
 */
#ifndef UP_ANYCALL_KFUNCS_H
#define UP_ANYCALL_KFUNCS_H

#include <linux/types.h>

struct up_anycall_mapping;

long up_anycall_syscall4(u64 a, u64 b, u64 c, u64 d, u64 nr);
long up_anycall_syscall6(u64 *words, u32 words__sz, u64 nr);
long up_anycall_signal_pending(void);

u8 *up_anycall_arguments(const u64 rdwr_buf_size);
u8 *up_anycall_errno(const u64 rdwr_buf_size);
u64 up_anycall_scratch(void);
void up_anycall_forget(void *memory, u32 memory__sz);

long up_anycall_copy_in(void *to, u32 to__sz, u64 from);
long up_anycall_copy_out(void *from, u32 from__sz, u64 to);
long up_anycall_string_in(void *to, u32 to__sz, u64 from);
long up_anycall_string_length(u64 string, u64 limit);

struct up_anycall_mapping *up_anycall_map(u64 address, u64 size, u64 write);
u8 *up_anycall_writable(struct up_anycall_mapping *mapping, const u64 rdwr_buf_size);
u8 *up_anycall_readable(struct up_anycall_mapping *mapping, const u64 rdonly_buf_size);
void up_anycall_unmap(struct up_anycall_mapping *mapping);

long up_anycall_length(u64 text, u64 limit);
long up_anycall_find_byte(u64 text, u64 limit, u64 byte, u64 flags);
long up_anycall_find_string(u64 text, u64 wanted);
long up_anycall_span(u64 text, u64 set, u64 inside);
long up_anycall_compare(u64 left, u64 right, u64 limit, u64 flags);
u64 up_anycall_parse(u64 *length, u32 length__sz, u64 text, u64 base, u64 is_signed);
long up_anycall_move(void *to, u32 to__sz, u64 offset, u64 from);
long up_anycall_move_user(u64 to, u64 size, u64 from);
void up_anycall_fill(void *to, u32 to__sz, u64 offset, u64 byte);
long up_anycall_fill_user(u64 to, u64 size, u64 byte);
long up_anycall_format(void *to, u32 to__sz, u64 offset, u64 *words, u32 words__sz);
long up_anycall_format_user(u64 to, u64 size, u64 *words, u32 words__sz);

#endif
