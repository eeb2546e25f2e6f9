/*
 * A probe is a few instructions in a hot loop. Each round makes a call, loads every register and
 * arithmetic flag from a table, runs the instructions, and stores what they left. Rounds differ
 * only in their data, so a round that faults runs the same trace as the harmless ones before it.
 */
#pragma once

#include "flag.h"

enum { RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI, R8, R9, R10, R11, R12, R13, R14, R15, REGISTERS };

/* Enough harmless rounds for a loop without side paths to be translated. */
#define WARM_ROUNDS 40

struct state {
	uint64_t registers[REGISTERS];
	/* As `lahf; seto %al` leaves them. */
	uint64_t flags;
};

struct round {
	struct state before, after;
	struct {
		uint64_t signal, code, address, rip, trap, error, flags;
	} fault;
};
_Static_assert(sizeof(struct state) == 136 && sizeof(struct round) == 328, "see the assembly");

struct probe {
	const char *name;
	void (*run)(void);
	const char *start, *resume;
};

extern const struct probe __start_probes[], __stop_probes[];
#define for_each_probe(probe) \
	for (const struct probe *probe = __start_probes; probe < __stop_probes; probe++)

struct round *probe_round, *probe_end;
uint64_t probe_stack, probe_rax;
static const struct probe *probe_running;

asm(".macro probe_enter\n"
    "	.irp r, rbx, rbp, r12, r13, r14, r15; push %\\r; .endr\n"
    "	mov %rsp, probe_stack(%rip)\n"
    "90:	mov $" STRING(SYS_getppid) ", %eax\n"
    "	syscall\n"
    "	mov probe_round(%rip), %rcx\n"
    "	mov 128(%rcx), %eax\n"
    "	add $0x7f, %al\n"
    "	sahf\n"
    "	mov %rcx, %rax\n"
    "	.set slot, 8\n"
    "	.irp r, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15\n"
    "	mov slot(%rax), %\\r; .set slot, slot + 8\n"
    "	.endr\n"
    "	mov (%rax), %rax\n"
    ".endm\n"
    ".macro probe_leave\n"
    "	mov %rax, probe_rax(%rip)\n"
    "	mov probe_round(%rip), %rax\n"
    "	.set slot, 136 + 8\n"
    "	.irp r, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15\n"
    "	mov %\\r, slot(%rax); .set slot, slot + 8\n"
    "	.endr\n"
    "	mov %rax, %rcx\n"
    "	lahf\n"
    "	seto %al\n"
    "	mov %ax, 136 + 128(%rcx)\n"
    "	mov probe_rax(%rip), %rax\n"
    "	mov %rax, 136(%rcx)\n"
    "	mov probe_stack(%rip), %rsp\n"
    "	add $328, %rcx\n"
    "	mov %rcx, probe_round(%rip)\n"
    "	cmp probe_end(%rip), %rcx\n"
    "	jb 90b\n"
    "	.irp r, r15, r14, r13, r12, rbp, rbx; pop %\\r; .endr\n"
    "	ret\n"
    ".endm\n");

/* The instructions may use the local labels below 90. */
#define PROBE(name, instructions)                                                        \
	asm(".pushsection .text\n"                                                       \
	    ".type probe_" #name ", @function\n"                                         \
	    "probe_" #name ": probe_enter\n"                                             \
	    "91: " instructions "\n"                                                     \
	    "92: probe_leave\n"                                                          \
	    ".size probe_" #name ", . - probe_" #name "\n"                               \
	    ".section .rodata; 93: .asciz \"" #name "\"\n"                               \
	    ".section probes, \"aw\"; .balign 8; .quad 93b, probe_" #name ", 91b, 92b\n" \
	    ".popsection")

/* Spreads six bits over the six arithmetic flags. */
static inline uint64_t flags_from(unsigned int bits)
{
	static const uint16_t flags[] = { 0x0001, 0x0100, 0x0400, 0x1000, 0x4000, 0x8000 };
	uint64_t all = 0;

	for (size_t i = 0; i < COUNT(flags); i++)
		all |= bits >> i & 1 ? flags[i] : 0;
	return all;
}

/* Gives every register a value that no other register or round has. */
static inline void fill_round(struct round *round, unsigned int index)
{
	*round = (struct round){ .before.flags = flags_from(index) };
	for (int r = 0; r < REGISTERS; r++)
		round->before.registers[r] = mix(index + 1, r << 16);
}

/* Records the frame, and resumes after the instructions with the frame's registers. */
static void probe_on_fault(int number, siginfo_t *info, void *context)
{
	struct _libc_fpstate *x87 = ((ucontext_t *)context)->uc_mcontext.fpregs;
	greg_t *frame = registers(context);

	probe_round->fault = (typeof(probe_round->fault)){
		number,
		info->si_code,
		relative((uint64_t)info->si_addr),
		relative(frame[REG_RIP]),
		frame[REG_TRAPNO],
		frame[REG_ERR],
		frame[REG_EFL],
	};
	frame[REG_RIP] = (greg_t)probe_running->resume;
	/* What the rest of the instructions would have tidied up. */
	frame[REG_EFL] &= ~DIRECTION_FLAG;
	x87->swd = x87->ftw = 0;
}

/* A value that a register began with may depend on the layout, so that register's number stands in. */
static inline uint64_t comparable(const struct round *round, uint64_t value)
{
	for (int r = 0; r < REGISTERS; r++)
		if (value == round->before.registers[r])
			return r;
	return ~relative(value);
}

static inline uint64_t hash_state(const struct round *round)
{
	uint64_t hash = round->after.flags;

	for (int r = 0; r < REGISTERS; r++)
		hash = mix(hash, comparable(round, round->after.registers[r]));
	return hash;
}

/* Prints a line for each fault, and one for all the rounds. Returns the number of faults. */
static inline size_t run_probe(const struct probe *probe, struct round *rounds, size_t count)
{
	uint64_t hash = 0;
	size_t faults = 0;

	if (!probe_running)
		handle_faults(probe_on_fault);
	probe_running = probe;
	probe_round = rounds;
	probe_end = rounds + count;
	probe->run();

	for (const struct round *round = rounds; round < probe_end; round++) {
		hash = mix(hash, hash_state(round));
		if (!round->fault.signal)
			continue;
		faults++;
		printf("fault in %s: signal %lu code %lu address %#lx rip %#lx trap %lu error %#lx "
		       "flags %#lx registers %#lx\n",
		       probe->name, round->fault.signal, round->fault.code, round->fault.address,
		       round->fault.rip, round->fault.trap, round->fault.error, round->fault.flags,
		       hash_state(round));
	}
	printf("%s: registers %#lx\n", probe->name, hash);
	return faults;
}
