/* Aims probes at an address, through registers that suit every addressing form. */
#pragma once

#include "probe.h"

/* At a fixed address, so that fault addresses compare between runs. */
#define PLAYGROUND 0x10000000UL
#define PLAYGROUND_PAGES 2
#define HARMLESS (PLAYGROUND + 1024)
#define SPARE (PLAYGROUND + 256)

static inline void *map_at(uint64_t address, long pages, int protection)
{
	int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE;

	check(mmap((void *)address, pages * PAGE, protection, flags, -1, 0) == (void *)address);
	return (void *)address;
}

/*
 * The target is at:
 *   (%rbx)   0x7fffff00(%r8)   -0x80000000(%r9)   (%r10,%r11)   (%r10,%r12,8)   (,%r15,8)
 *   %fs:(%r13)   bit %r14 of (%r10)
 * %rsi, %rdi and %rsp point to spare memory, and %rcx is a small count.
 */
static inline void aim(struct round *round, uint64_t target)
{
	uint64_t *registers = round->before.registers;

	registers[RBX] = target;
	registers[R8] = target - 0x7fffff00;
	registers[R9] = target + 0x80000000;
	registers[R10] = SPARE;
	registers[R11] = target - SPARE;
	registers[R12] = (target - SPARE) / 8;
	registers[R13] = target - (uint64_t)__builtin_thread_pointer();
	registers[R14] = (target - SPARE) * 8;
	registers[R15] = target / 8;
	registers[RSI] = registers[RDI] = registers[RSP] = SPARE;
	registers[RCX] = 3;
}

/* Runs a probe harmlessly and then once at each target. Returns the number of faults. */
static inline size_t run_aimed(const struct probe *probe, const uint64_t *targets, size_t count)
{
	static uint64_t *memory;
	const size_t words = PLAYGROUND_PAGES * PAGE / sizeof(*memory);
	struct round rounds[WARM_ROUNDS + count];
	uint64_t hash = 0;
	size_t faults;

	if (!memory)
		memory = map_at(PLAYGROUND, PLAYGROUND_PAGES, PROT_READ | PROT_WRITE);
	for (size_t i = 0; i < words; i++)
		memory[i] = mix(1, i << 8);
	for (size_t i = 0; i < COUNT(rounds); i++) {
		fill_round(&rounds[i], i);
		aim(&rounds[i], i < WARM_ROUNDS ? HARMLESS : targets[i - WARM_ROUNDS]);
	}
	faults = run_probe(probe, rounds, COUNT(rounds));
	for (size_t i = 0; i < words; i++)
		hash = mix(hash, relative(memory[i]));
	printf("%s: memory %#lx\n", probe->name, hash);
	return faults;
}
