/* A probe for each way in which compiled code reaches memory. All are translated. */
#pragma once

#include "aim.h"

PROBE(load, "mov (%rbx), %rax");
PROBE(store, "mov %rax, (%rbx)");
PROBE(high_byte, "xchg %ah, (%rbx)");
PROBE(positive_displacement, "add %rax, 0x7fffff00(%r8)");
PROBE(negative_displacement, "adc -0x80000000(%r9), %rax");
PROBE(index, "sbb %rax, (%r10,%r11)");
PROBE(scaled_index, "cmovo (%r10,%r12,8), %rdx");
PROBE(index_alone, "mulq (,%r15,8)");
PROBE(fs_load, "mov %fs:(%r13), %rax");
PROBE(fs_store, "mov %rax, %fs:(%r13)");
PROBE(locked_add, "lock xadd %rax, (%rbx)");
PROBE(compare_exchange, "lock cmpxchg %rdx, (%rbx)");

PROBE(stack_operand, "lea -8(%rbx), %rsp; mov 8(%rsp), %rax");
PROBE(push, "lea 8(%rbx), %rsp; push %rax");
PROBE(pop, "mov %rbx, %rsp; pop %rax");
PROBE(push_from_memory, "pushq (%rbx)");
PROBE(call, "lea 8(%rbx), %rsp; call 1f; jmp 2f; 1: ret; 2:");
PROBE(leave, "mov %rbx, %rbp; leave");

PROBE(sse_load, "movdqu (%rbx), %xmm0; movq %xmm0, %rax");
PROBE(sse_store, "movq %rax, %xmm0; movups %xmm0, (%rbx)");
PROBE(avx_load, "vmovdqu (%rbx), %ymm1; vmovq %xmm1, %rax");
PROBE(avx_store, "vmovq %rax, %xmm1; vmovdqu %ymm1, (%rbx)");

PROBE(copy_from, "mov %rbx, %rsi; rep movsq");
PROBE(copy_to, "mov %rbx, %rdi; rep movsq");
PROBE(fill, "mov %rbx, %rdi; rep stosq");
