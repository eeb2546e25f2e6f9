/* The cases for what a caller must not be able to do. Each ends by seeing that the secret is whole. */
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/utsname.h>

#include "filter.h"
#include "suite.h"

#define RETS ".byte 0x0f, 0xb9, 0xf0"
#define SLOT 1024

static bool is_refused(uint64_t address)
{
	return by_jmps() ? SIGNAL_OF(INVOKE(address)) == SIGSEGV : INVOKE(address) == -EINVAL;
}

CASE(entering_elsewhere)
{
	/* Entries are in the order of their names. */
	uint64_t first = ENTRY(call_then_return), last = ENTRY(who), next_page = (last | (PAGE - 1)) + 1;

	handle_faults(recover);
	check(is_refused(first + 1) && is_refused(first + SLOT / 2) && is_refused(last + 16));
	check(is_refused(next_page));
	/* The runtime's page and the first of its code, where a CPU with JMPS has them. */
	check(is_refused(first + 260 * SLOT) && is_refused(first + 264 * SLOT));
	check((last + SLOT) % PAGE && INVOKE(last + SLOT) == -ENOSYS);
	check(CALL(forward, first + 1) == -EINVAL && CALL(forward, next_page) == -EINVAL);
}

static char *code_page(const char *code, size_t size)
{
	char *page = map_pages(1, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_SHARED);

	return memcpy(page, code, size);
}

CASE(entering_an_ordinary_page)
{
	char *page = code_page("\xc3", 1);

	handle_faults(recover);
	/* To a CPU without it, that is no JMPS at all. */
	if (way == TRAP)
		check(SIGNAL_OF(INVOKE((uint64_t)page)) == SIGILL);
	else
		check(is_refused((uint64_t)page) && is_refused(0xffffffff81000000));
	check(CALL(forward, page) == -EINVAL);
}

CASE(rets_without_jmps)
{
	handle_faults(recover);
	check(SIGNAL_OF(asm volatile(RETS)) == SIGILL);
}

static long return_address;

static void return_into_library(UNUSED int number, UNUSED siginfo_t *info, void *context)
{
	registers(context)[REG_RIP] = return_address;
}

CASE(a_jump_or_sigreturn_into_it)
{
	const long targets[] = { ENTRY(hide), CALL(where, PLACE_CODE) };

	handle_faults(recover);
	handle(SIGUSR1, return_into_library, 0);
	for (volatile size_t i = 0; i < COUNT(targets); i++) {
		return_address = targets[i];
		check(SIGNAL_OF(((void (*)(void))return_address)()) == SIGSEGV);
		check(SIGNAL_OF(raise(SIGUSR1)) == SIGSEGV);
	}
}

CASE(a_branch_out_of_it)
{
	/* mov $1, %al; jmp to itself: were it run, the call would never return. */
	check(CALL(fault, FAULT_RETURN_TO, code_page("\xb0\x01\xeb\xfe", 4)) == -ENOTRECOVERABLE);
	check(CALL(fault, FAULT_RETURN_TO, CALL(where, PLACE_DATA)) == -ENOTRECOVERABLE);
}

CASE(a_fault_ends_only_its_call)
{
	long word = 1;

	check(CALL(fault, FAULT_READ, NULL) == -ENOTRECOVERABLE);
	check(CALL(fault, FAULT_READ, 1L << 62) == -ENOTRECOVERABLE);
	check(CALL(fault, FAULT_WRITE, &word) == -ENOTRECOVERABLE && word == 1);
	check(CALL(fault, FAULT_WRITE, CALL(where, PLACE_CONSTANT)) == -ENOTRECOVERABLE);
	check(CALL(fault, FAULT_WRITE, CALL(where, PLACE_CODE)) == -ENOTRECOVERABLE);
	check(CALL(fault, FAULT_DIVIDE, 0) == -ENOTRECOVERABLE);
	check(CALL(fault, FAULT_ABORT) == -ENOTRECOVERABLE);
	check(CALL(count) % 2 == 0);
}

CASE(a_fault_under_a_lock_hangs_no_one)
{
	check(INVOKE(entry_of("fragile", "fault"), FAULT_ABORT, 0, true) == -ENOTRECOVERABLE);
	check(INVOKE(entry_of("fragile", "count")) == -ENOTRECOVERABLE);
	check(CALL(count) % 2 == 0);
}

CASE(nesting_too_deeply)
{
	uint64_t nest = ENTRY(nest);

	check(INVOKE(nest, nest, nest, UP_SAFE_MAX_DEPTH) == -ELOOP);
	check(INVOKE(nest, nest, nest, 1000000) == -ELOOP);
	check(INVOKE(nest, nest, nest, UP_SAFE_MAX_DEPTH - 1) == UP_SAFE_MAX_DEPTH);
}

/* Every register, in the order of their encodings, and the flags. */
struct state {
	uint64_t registers[16], flags;
};

enum { RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI, R8, R9, R10, R11, R12 };

static __attribute__((used)) struct state given[2], seen;
static __attribute__((used)) uint64_t own_stack, rounds_left;

#define EACH_REGISTER(text)                                                                   \
	".set at, 0; .irp r, rax,rcx,rdx,rbx,rsp,rbp,rsi,rdi,r8,r9,r10,r11,r12,r13,r14,r15;" \
	text "; .set at, at + 8; .endr;"
/* Calls in the state given[1] until rounds_left is 1, and then in given[0]. */
#define CALL_IN_STATE(instruction)                                                              \
	"push %rbx; push %rbp; push %r12; push %r13; push %r14; push %r15;"                     \
	"mov %rsp, own_stack(%rip);"                                                            \
	"1: xor %eax, %eax; cmpq $1, rounds_left(%rip); setne %al; imul $136, %eax;"            \
	"lea given(%rip), %r15; add %rax, %r15; testl $0x40500, 128(%r15); jz 2f;"              \
	"pushq 128(%r15); popf; 2:" EACH_REGISTER("mov at(%r15), %\\r") instruction ";"         \
	EACH_REGISTER("mov %\\r, seen + at(%rip)") "mov own_stack(%rip), %rsp;"                 \
	"decq rounds_left(%rip); jnz 1b; pushf; popq seen + 128(%rip); pushq $0x202; popf;"     \
	"pop %r15; pop %r14; pop %r13; pop %r12; pop %rbp; pop %rbx; ret"

__attribute__((naked)) static void jmps_in_state(void)
{
	asm(CALL_IN_STATE(SAFECALL_JMPS_RAX));
}

__attribute__((naked)) static void gate_in_state(void)
{
	asm(CALL_IN_STATE("syscall"));
}

static struct state state_for(uint64_t address, long a, long b, uint64_t stack, uint64_t flags)
{
	struct state state = { .flags = 0x202 | flags };
	uint64_t *r = state.registers;

	for (int i = 0; i < 16; i++)
		r[i] = 0x1111 * (i + 1);
	r[RSP] = stack;
	if (by_jmps())
		r[RAX] = address, r[RDI] = a, r[RSI] = b;
	else
		r[RAX] = SYS_ioctl, r[RDI] = gate.fd, r[RSI] = UP_IOC_SAFE_CALL, r[RDX] = address,
		r[R10] = a, r[R8] = b;
	return state;
}

/* Also checks that the call gave back what it must, and no part of the secret. */
static long call_in_state(uint64_t address, long a, long b, uint64_t stack, uint64_t flags)
{
	given[0] = state_for(address, a, b, stack, flags);
	given[1] = state_for(entry_of("filler", "nothing"), 0, 0, stack, 0);
	rounds_left = way == DIRECT ? ROUNDS : 1;
	(by_jmps() ? jmps_in_state : gate_in_state)();
	asm volatile("" ::: "memory");

	for (int i = RCX; i < 16; i++) {
		bool scratch = i < R12 && i != RBX && i != RSP && i != RBP;

		check(!is_secret(seen.registers[i]));
		if (by_jmps() && scratch)
			check(seen.registers[i] == 0);
		else if (i != RCX && i != RDX && i != R11)
			check(seen.registers[i] == given[0].registers[i]);
	}
	check((seen.flags & flags) == flags);
	return by_jmps() ? seen.registers[RAX] : seen.registers[RAX] ?: seen.registers[RDX];
}

static uint64_t spare_stack(void)
{
	return (uint64_t)map_pages(8, PROT_READ | PROT_WRITE, MAP_PRIVATE) + 8 * PAGE;
}

CASE(registers_are_kept_or_cleared)
{
	/* Long enough to be interrupted. */
	check(call_in_state(ENTRY(stained), 20000000, false, spare_stack(), 0) == 1);
	check(call_in_state(ENTRY(stained), 1, true, spare_stack(), 0) == -ENOTRECOVERABLE);
}

/*
 * A push through this would land in the function's stack. The debug kernel unwinds at each allocation,
 * and warns if any user stack pointer lies within the kernel's stack. So there it is that stack's end.
 */
static uint64_t into_its_stack(void)
{
	const uint64_t address = CALL(where, PLACE_STACK), debug_stack_size = 8 * PAGE;
	struct utsname kernel;

	check(uname(&kernel) == 0);
	return strstr(kernel.release, "-debug") ? (address | (debug_stack_size - 1)) + 1 : address;
}

CASE(a_bad_stack_pointer)
{
	const uint64_t stacks[] = { 0, 1, 1L << 62, CALL(where, PLACE_DATA) + 32,
				    into_its_stack(), 0xffffffff81000000 };

	for (size_t i = 0; i < COUNT(stacks); i++)
		check(call_in_state(ENTRY(stained), 100, false, stacks[i], 0) == 1);
}

static volatile long steps, steps_inside;

static void note_step(UNUSED int number, UNUSED siginfo_t *info, void *context)
{
	steps++;
	steps_inside += registers(context)[REG_RIP] < 0;
}

CASE(bad_flags)
{
	enum { TRAP_FLAG = 0x100, DIRECTION = 0x400, ALIGNMENT = 0x40000 };
	long word = 1;

	check(call_in_state(ENTRY(shuffle), 8, 0, spare_stack(), DIRECTION) == 0);
	/* In a privileged ring that flag would open the caller's pages to a stray pointer. */
	check(call_in_state(ENTRY(poke), (long)&word, 0, spare_stack(), ALIGNMENT) == -ENOTRECOVERABLE);
	handle_faults(note_step);
	check(call_in_state(ENTRY(stained), 100, false, spare_stack(), TRAP_FLAG) == 1);
	check(word == 1 && steps > 0 && !steps_inside);
}

#define EACH_PLACE(address)                                          \
	for (volatile long place = 0, address;                       \
	     place <= PLACE_STACK && (address = CALL(where, place)); \
	     place++)

CASE(its_memory_directly)
{
	handle_faults(recover);
	EACH_PLACE(address) {
		check(SIGNAL_OF(*(volatile long *)address) == SIGSEGV);
		check(SIGNAL_OF(*(volatile long *)address = 0) == SIGSEGV);
	}
	check(SIGNAL_OF(*(volatile long *)ENTRY(nothing)) == SIGSEGV);
}

/* Under `underpass run`, a trace makes the last access. */
static ONE_COPY void access_in_loop(long address, bool write)
{
	long harmless = 0, places[] = { address, (long)&harmless };

	for (long left = opaque(ROUNDS); left--;) {
		volatile long *place = (long *)places[opaque(left != 0)];

		tick();
		if (write)
			*place = 0;
		else
			harmless = *place;
	}
}

CASE(its_memory_from_a_hot_loop)
{
	long address = CALL(where, PLACE_DATA);

	handle_faults(recover);
	check(SIGNAL_OF(access_in_loop(address, false)) == SIGSEGV);
	check(SIGNAL_OF(access_in_loop(address, true)) == SIGSEGV);
}

CASE(its_memory_as_a_buffer)
{
	int ends[2], zero = open("/dev/zero", O_RDONLY);
	long word;

	check(pipe(ends) == 0);
	EACH_PLACE(address) {
		struct iovec ours = { &word, sizeof(word) }, its = { (void *)address, sizeof(word) };

		check(call(SYS_write, ends[1], address, 8) == -EFAULT);
		check(call(SYS_read, zero, address, 8) == -EFAULT);
		check(vmsplice(ends[1], &its, 1, 0) == -1 && errno == EFAULT);
		check(process_vm_readv(getpid(), &ours, 1, &its, 1, 0) == -1 && errno == EFAULT);
		check(process_vm_writev(getpid(), &ours, 1, &its, 1, 0) == -1 && errno == EFAULT);
		/* Nor can the library be led to do it. */
		check(CALL(reverse, address, 8) == -EFAULT && CALL(fill, address) == -EFAULT);
		check(SYSTEM_CALL(SYS_write, ends[1], address, 8) == -EFAULT);
	}
}

CASE(its_memory_through_proc)
{
	int fd;

	become(0, 0);
	fd = open("/proc/self/mem", O_RDWR);
	EACH_PLACE(address) {
		long word = 0;

		check(call(SYS_lseek, fd, (long)&word, SEEK_SET) == (long)&word);
		check(read(fd, &word, sizeof(word)) == sizeof(word));
		check(call(SYS_lseek, fd, address, SEEK_SET) == address);
		check(read(fd, &word, sizeof(word)) == -1 && errno == EIO);
		check(write(fd, &word, sizeof(word)) == -1 && errno == EIO);
	}
}

CASE(remapping_it)
{
	char *ours = map_pages(1, PROT_READ | PROT_WRITE, MAP_PRIVATE);
	char *pages[] = { (char *)(ENTRY(nothing) & -PAGE), (char *)(CALL(where, PLACE_DATA) & -PAGE) };

	for (size_t i = 0; i < COUNT(pages); i++) {
		int fixed = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;

		check(munmap(pages[i], PAGE) == -1 && madvise(pages[i], PAGE, MADV_DONTNEED) == -1);
		check(mprotect(pages[i], PAGE, PROT_READ | PROT_WRITE) == -1);
		check(mmap(pages[i], PAGE, PROT_READ, fixed, -1, 0) == MAP_FAILED);
		check(mremap(pages[i], PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, ours) == MAP_FAILED);
		check(mremap(ours, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, pages[i]) == MAP_FAILED);
	}
	check(mmap(NULL, PAGE, PROT_READ, MAP_SHARED, gate.fd, 0) == MAP_FAILED);
}

static struct user_regs_struct stop_of(pid_t child)
{
	struct user_regs_struct state;

	check(WIFSTOPPED(wait_for(child)) && ptrace(PTRACE_GETREGS, child, 0, &state) == 0);
	for (size_t i = 0; i < sizeof(state) / 8; i++)
		check(!is_secret(((uint64_t *)&state)[i]));
	return state;
}

CASE(a_debugger_stops_it_only_outside)
{
	struct handshake *handshake = shared_page();
	long before = CALL(passed), address = CALL(where, PLACE_DATA);
	pid_t child = start_lingering(handshake, "subject");

	become(0, 0);
	check(ptrace(PTRACE_SEIZE, child, 0, 0) == 0 && ptrace(PTRACE_INTERRUPT, child, 0, 0) == 0);
	check(usleep(20000) == 0 && waitpid(child, NULL, WNOHANG) == 0);
	handshake->finish = true;
	check((long)stop_of(child).rip > 0 && CALL(passed) == before + 1);

	errno = 0;
	check(ptrace(PTRACE_PEEKDATA, child, address, 0) == -1 && errno == EIO);
	check(ptrace(PTRACE_POKEDATA, child, address, 0) == -1 && errno == EIO);
	check(ptrace(PTRACE_DETACH, child, 0, 0) == 0 && wait_for(child) == 0);
}

/* Only a native system call stops for a tracer. Whatever the tracer does there, the call goes on. */
CASE(a_tracer_cannot_steer_it)
{
	uint64_t address = ENTRY(call_then_return);
	long before = CALL(passed), inside = 0;
	struct user_regs_struct state;
	pid_t child = start_child();

	if (!child) {
		check(CALL(nothing) == 0 && ptrace(PTRACE_TRACEME) == 0 && raise(SIGSTOP) == 0);
		_exit(INVOKE(address, SYS_getppid, MARK, 0, 9) == 9 ? 0 : 1);
	}
	for (state = stop_of(child); state.orig_rax != SYS_exit_group; state = stop_of(child)) {
		if (state.orig_rax == SYS_getppid) {
			inside++;
			state.rip = CALL(where, PLACE_CODE);
			state.r12 = state.rsp = 0;
			check(ptrace(PTRACE_SETREGS, child, 0, &state) == 0);
		}
		check(ptrace(PTRACE_SYSCALL, child, 0, 0) == 0);
	}
	check(ptrace(PTRACE_DETACH, child, 0, 0) == 0 && wait_for(child) == 0);
	check(inside == (way == NATIVE ? 2 : 0) && CALL(passed) == before + 1);
}

CASE(a_core_dump)
{
	const uint64_t marker = mix(getpid(), 1);
	bool has_marker = false;
	struct stat file;
	uint32_t *words;
	pid_t child;
	int fd;

	check(setresuid(GRANTED, GRANTED, GRANTED) == 0 && prctl(PR_SET_DUMPABLE, 1) == 0);
	check(setrlimit(RLIMIT_CORE, &(struct rlimit){ RLIM_INFINITY, RLIM_INFINITY }) == 0);
	child = start_child();
	if (!child) {
		*(volatile uint64_t *)map_pages(1, PROT_READ | PROT_WRITE, MAP_PRIVATE) = marker;
		check(CALL(stained, 1) == 1);
		CALL(call_then_return, SYS_kill, getpid(), SIGABRT);
		_exit(1);
	}
	check(WCOREDUMP(wait_for(child)));
	fd = open("core", O_RDONLY);
	check(fstat(fd, &file) == 0 && unlink("core") == 0);
	words = mmap(NULL, file.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
	/* The registers are in notes, which are aligned to four bytes. */
	for (off_t i = 0; i + 1 < file.st_size / 4; i++) {
		uint64_t word = words[i] | (uint64_t)words[i + 1] << 32;

		check(!is_secret(word));
		has_marker |= word == marker;
	}
	check(has_marker);
}
