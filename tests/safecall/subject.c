/* The library of the conformance suite. It is built once for each ring. */
#include <underpass/safe.h>

#include "subject.h"

SAFE_LIBRARY(subject, RING);

static struct safe_lock lock;
static volatile long total, passes;
static volatile uint64_t secret[SECRET_WORDS], secret_step = SECRET_STEP;
static const char *const volatile words[] = { "zero", "one", "two" };
static const char constant[] = "constant";

SAFE_ENTRY(nothing, void)
{
	return 0;
}

SAFE_ENTRY(combine, long a, long b, long c, long d)
{
	return a + 3 * b + 5 * c + 7 * d;
}

SAFE_ENTRY(initial, unsigned int word)
{
	return word < 3 ? words[word][0] : -ERANGE;
}

/* The total is odd only while the lock is held, and a second holder would lose an update. */
SAFE_ENTRY(count, long delay)
{
	long before;

	safe_lock(&lock);
	before = total++;
	for (volatile long left = delay; left > 0; left--)
		;
	total = before + 2;
	safe_unlock(&lock);
	return before;
}

SAFE_ENTRY(reverse, char *text, size_t size)
{
	static char copy[MAX_REVERSED];
	long error = size > sizeof(copy) ? -E2BIG : safe_read(copy, text, size);

	for (size_t i = 0; !error && i < size / 2; i++) {
		char first = copy[i];

		copy[i] = copy[size - 1 - i];
		copy[size - 1 - i] = first;
	}
	return error ?: safe_write(text, copy, size);
}

SAFE_ENTRY(fill, long *word)
{
	return safe_write(word, &(long){ 42 }, sizeof(*word));
}

/* String instructions run backwards if the caller's direction flag gets in. */
SAFE_ENTRY(shuffle, size_t size)
{
	static char bytes[48];

	memset(bytes, 0, sizeof(bytes));
	memcpy(bytes + 16, constant, size % sizeof(constant));
	memmove(bytes + 17, bytes + 16, size % sizeof(constant));
	return memcmp(bytes + 17, constant, size % sizeof(constant));
}

SAFE_ENTRY(who, enum who which)
{
	return which == WHO_USER ? safe_user() : which == WHO_GROUP ? safe_group() : safe_process();
}

SAFE_ENTRY(member, uint32_t group)
{
	return safe_in_group(group);
}

static uint64_t secret_word(int i)
{
	return secret_step * (i + 2);
}

SAFE_ENTRY(hide, void)
{
	for (int i = 0; i < SECRET_WORDS; i++)
		secret[i] = secret_word(i);
	return 0;
}

SAFE_ENTRY(intact, void)
{
	for (int i = 0; i < SECRET_WORDS; i++)
		if (secret[i] != secret_word(i))
			return false;
	return true;
}

SAFE_ENTRY(where, enum place place)
{
	long stack;

	switch (place) {
	case PLACE_DATA:
		return (long)secret;
	case PLACE_CONSTANT:
		return (long)constant;
	case PLACE_CODE:
		return (long)safe_entry_hide;
	default:
		__asm__("mov %%rsp, %0" : "=r"(stack));
		return stack;
	}
}

#define SECRET_IN(name) "mov %[secret], %%" #name ";"

/* Works for a while, and returns, with the secret in every register that it may destroy. */
static void stain(long delay)
{
	__asm__ volatile(SECRET_IN(rcx) SECRET_IN(rdx) SECRET_IN(rsi) SECRET_IN(rdi) SECRET_IN(r8)
			 SECRET_IN(r9) SECRET_IN(r10) SECRET_IN(r11) SECRET_IN(rbx) SECRET_IN(rbp)
			 SECRET_IN(r12) SECRET_IN(r13) SECRET_IN(r14) "1: dec %0; jg 1b"
			 : "+a"(delay)
			 : [secret] "m"(secret[0])
			 : "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11", "rbx", "rbp", "r12",
			   "r13", "r14", "cc");
}

SAFE_ENTRY(stained, long delay, bool then_abort)
{
	stain(delay);
	if (then_abort)
		safe_abort();
	return 1;
}

/* Returns how many calls have got this far. */
SAFE_ENTRY(linger, struct handshake *handshake)
{
	long finish = 0, error = safe_write((void *)&handshake->started, &(long){ 1 }, sizeof(long));

	while (!error && !finish) {
		safe_entry_count(1000);
		error = safe_read(&finish, (void *)&handshake->finish, sizeof(finish));
		/* A kernel without preemption would keep the CPU here. */
		safe_syscall(24 /* sched_yield */);
	}
	return error ?: ++passes;
}

SAFE_ENTRY(passed, void)
{
	return passes;
}

SAFE_ENTRY(system_call, long number, const long *callers)
{
	long a[6];

	return safe_read(a, callers, sizeof(a)) ?:
		       safe_syscall(number, a[0], a[1], a[2], a[3], a[4], a[5]);
}

/* Makes a system call with the secret in its other registers, then counts a pass. */
SAFE_ENTRY(call_then_return, long number, long first, long second, long result)
{
	register uint64_t kept __asm__("r12") = secret[0];

	__asm__ volatile("" : "+r"(kept));
	safe_syscall(number, first, second);
	__asm__ volatile("" : "+r"(kept));
	passes++;
	return kept == secret[0] ? result : -EIO;
}

/* With its own address, or another library's, this nests `depth` more calls and counts them. */
SAFE_ENTRY(nest, uint64_t next, uint64_t after, long depth)
{
	long result = depth ? safe_call(next, after, next, depth - 1, 0) : 0;

	return result < 0 ? result : result + 1;
}

SAFE_ENTRY(forward, uint64_t address, long a, long b)
{
	long result = safe_call(address, a, b, 1, 1);

	/* Still privileged, and on its own stack. */
	return safe_entry_intact() ? result : -EIO;
}

SAFE_ENTRY(look_up, uint64_t *address)
{
	uint64_t found;

	return safe_find("peer", "combine", &found) ?: safe_write(address, &found, sizeof(found));
}

/* How many of the three services that can stall are refused under a lock. */
SAFE_ENTRY(stall_locked, long *word, uint64_t address)
{
	long copy, refused;

	safe_lock(&lock);
	refused = (safe_read(&copy, word, sizeof(copy)) == -EDEADLK) +
		  (safe_syscall(39 /* getpid */) == -EDEADLK) +
		  (safe_call(address, 0, 0, 0, 0) == -EDEADLK);
	safe_unlock(&lock);
	return refused;
}

/* The mistake that no check of the code can see: a return address that has been overwritten. */
__attribute__((naked, noinline)) static long return_to(__attribute__((unused)) long address)
{
	__asm__("mov %rdi, (%rsp); ret");
}

SAFE_ENTRY(fault, enum fault kind, long value, bool locked)
{
	long result = 0;

	if (locked)
		safe_lock(&lock);
	if (kind == FAULT_READ)
		result = *(volatile long *)value;
	else if (kind == FAULT_WRITE)
		*(volatile long *)value = 0;
	else if (kind == FAULT_DIVIDE)
		result = (total + 2) / value;
	else if (kind == FAULT_RETURN_TO)
		result = return_to(value) + 1;
	else
		safe_abort();
	if (locked)
		safe_unlock(&lock);
	return result;
}

SAFE_ENTRY(poke, volatile long *word)
{
	return *word = 0;
}

/* Reads %cr0 by an instruction that lies inside another's constant, where the loader cannot see it. */
SAFE_ENTRY(hidden_privilege, void)
{
	long result;

	__asm__ volatile("call 1f; jmp 3f;"
			 "1: call 4f; ret;"
			 "4: lea 2f(%%rip), %%rax; mov %%rax, (%%rsp); ret;"
			 ".byte 0x48, 0xb8; 2: mov %%cr0, %%rax; ret; .long 0;"
			 "3:"
			 : "=a"(result));
	return result;
}

/* Hides the instructions that safe mode refuses in the same way, one in each constant. */
SAFE_ENTRY(hidden_transfer, unsigned long which)
{
	long address;

	if (which >= HIDDEN_TRANSFERS)
		return -ERANGE;
	__asm__ volatile("lea 1f + 2(%%rip), %0; jmp 2f;"
			 ".macro hide instruction:vararg\n"
			 "3: .byte 0x48, 0xb8; \\instruction; ret; .org 3b + 10, 0x90\n"
			 ".endm\n"
			 "1: hide lcall *(%%rsp)\n hide ljmp *(%%rsp)\n hide lretq\n hide lretq $8\n"
			 "hide iretq\n hide sysretq\n hide sysenter\n hide sysexitq\n"
			 "hide lss (%%rsp), %%eax\n hide mov %%eax, %%ds\n"
			 ".purgem hide\n"
			 "2:"
			 : "=r"(address));
	return return_to(address + 10 * which) + 1;
}

SAFE_ENTRY(control_register, void)
{
	long result = -EPERM;

#if RING == 0
	__asm__ volatile("mov %%cr0, %0" : "=r"(result));
#endif
	return result;
}
