/* A probe for each rare way to reach memory. The translator may leave any of them native. */
#pragma once

#include "aim.h"

PROBE(bit_test, "bt %r14, (%r10)");
PROBE(bit_flip, "btc %r14, (%r10)");
PROBE(table_lookup, "mov $0, %al; xlat");
PROBE(masked_store, "mov %rbx, %rdi; pcmpeqb %xmm0, %xmm0; maskmovdqu %xmm0, %xmm0");
PROBE(masked_load, "vpcmpeqb %xmm0, %xmm0, %xmm0; vmaskmovps (%rbx), %xmm0, %xmm1; vmovq %xmm1, %rax");
PROBE(gather, "vmovq %r11, %xmm1; vpcmpeqb %xmm0, %xmm0, %xmm0;"
	      "vpgatherqq %xmm0, (%r10,%xmm1), %xmm2; vmovq %xmm2, %rax");
PROBE(pop_to_memory, "popq (%rbx)");
PROBE(enter, "lea 8(%rbx), %rbp; enter $0, $2");
PROBE(wide_exchange, "lock cmpxchg16b (%rbx)");
PROBE(non_temporal, "movnti %rax, (%rbx)");
PROBE(x87_load, "fildq (%rbx); fistpq (%rdi)");
PROBE(x87_store, "fld1; fistpq (%rbx)");
PROBE(x87_control, "fnstcw (%rbx)");
PROBE(mmx, "movq (%rbx), %mm0; movq %mm0, %rax; emms");
PROBE(control_store, "stmxcsr (%rbx)");
PROBE(string_load, "mov %rbx, %rsi; lodsq");
PROBE(string_move, "mov %rbx, %rdi; movsq");
PROBE(string_compare, "mov %rbx, %rsi; repe cmpsq");
PROBE(string_scan, "mov %rbx, %rdi; repne scasq");
PROBE(string_backwards, "mov %rbx, %rdi; std; rep stosq; cld");
PROBE(string_from_fs, "mov %r13, %rsi; movsq %fs:(%rsi), (%rdi); mov $0, %esi");
PROBE(gs_load, "mov %gs:(%rbx), %rax");
PROBE(ss_prefix, ".byte 0x36; mov (%rbx), %rax");

/* In Bochs, a task whose vector registers are all zero gets the MXCSR of the task before it. */
static __attribute__((constructor)) void own_mxcsr(void)
{
	asm volatile("pcmpeqd %%xmm15, %%xmm15" : : : "xmm15");
	__builtin_ia32_ldmxcsr(0x1f80);
}
