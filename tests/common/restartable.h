/* The restartable-sequence area that glibc registers for each thread. */
#pragma once

#include <sys/rseq.h>

#include "harness.h"

static inline volatile struct rseq *own_rseq(void)
{
	check(__rseq_size > 0);
	return (void *)((char *)__builtin_thread_pointer() + __rseq_offset);
}

/* Runs `body` as a critical section of `area`. An abort goes to the C label `aborted`. */
#define CRITICAL_SECTION(body, area, ...)                                             \
	asm goto(".pushsection .data; .balign 32;"                                    \
		 "3: .long 0, 0; .quad 1f, 2f - 1f, 4f; .popsection;"                 \
		 "lea 3b(%%rip), %%rax; mov %%rax, %[section];"                       \
		 "1:" body "; 2: jmp 5f;"                                             \
		 ".long " STRING(RSEQ_SIG) "; 4: jmp %l[aborted]; 5:"                 \
		 :                                                                    \
		 : [section] "m"((area)->rseq_cs), __VA_ARGS__                        \
		 : "rax", "rcx", "memory"                                             \
		 : aborted)
