/* Hand-made traces that keep every rule, and still aim at the kernel, can harm only their program. */
#include "canary.h"
#include "session.h"

#define PLACEHOLDER "0x1122334455667788"
#define LOAD_ADDRESS "movabs $" PLACEHOLDER ", %%rsi;"
/* The first point takes the faults, and the second is where a trace ends if it has none. */
#define FINISH "movl $2, " SLOT(EXIT) ";"

static struct up_counts counts;

/* Runs a trace with `address` for its placeholder, and the landing of `end`. Returns how the subject ended. */
static int run(const char *name, struct code code, uint64_t address, struct up_point end)
{
	uint64_t placeholder = strtoul(PLACEHOLDER, NULL, 16);
	size_t size = code.end - code.start;
	uint8_t copy[size], *operand;
	struct up_install request;
	struct up_point points[2];
	struct session session;
	int status;

	memcpy(copy, code.start, size);
	operand = memmem(copy, size, &placeholder, sizeof(placeholder));
	if (operand)
		memcpy(operand, &address, sizeof(address));

	printf("%s: ", name);
	start_session(&session, "120");
	points[0] = (struct up_point){ .ip = session.hot.site, .kind = UP_EXIT_FAULT };
	points[0].landing = end.landing;
	points[1] = (struct up_point){ .ip = end.ip ?: session.hot.site, .offset = size, .kind = end.kind };
	request = install_request(&session, (struct code){ copy, copy + size }, points);
	request.point_count = COUNT(points);
	check(!refusal(session.fd, UP_IOC_INSTALL, &request));
	status = wait_for(session.subject);
	counts = totals_of(&session).counts;
	check(close(session.fd) == 0);
	check_canary();
	return status;
}

static const struct up_point back = { .kind = UP_EXIT_UNSUPPORTED };

static void finishes(const char *name, struct code code)
{
	check(run(name, code, 0, back) == 0);
	check(counts.exits[UP_EXIT_UNSUPPORTED] && !counts.exits[UP_EXIT_FAULT]);
}

static void faults(const char *name, struct code code, uint64_t address)
{
	check(run(name, code, address, back) == 0);
	check(counts.exits[UP_EXIT_FAULT] && !counts.exits[UP_EXIT_UNSUPPORTED]);
}

static void crashes(const char *name, struct code code, uint64_t address, struct up_point end,
		    int signal)
{
	check(WTERMSIG(run(name, code, address, end)) == signal);
	puts("crashed");
}

/* What ends a program whose stack is at a kernel address: SIGSEGV, or SIGBUS on a CPU with LASS. */
static int signal_for_stack(uint64_t address)
{
	pid_t child = fork();
	int signal;

	check(child >= 0);
	if (!child)
		asm volatile("mov %0, %%rsp; push %%rax; ud2" : : "r"(address));
	signal = WTERMSIG(wait_for(child));
	check(signal == SIGSEGV || signal == SIGBUS);
	return signal;
}

int main(int argc, char **argv)
{
	const uint64_t *addresses = kernel_addresses(argc, argv);

	/* Shows that what a trace leaves in %rdx does come out. */
	finishes("control", CODE("mov $0x2a, %%edx;" FINISH));
	finishes("unwritten slots",
		 CODE(".irp at, 8, 16, 24, 32, 40; mov \\at(%%rsp), %%rsi; or %%rsi, %%rdx; .endr;" FINISH));

	for (int i = IN_IMAGE; i <= IN_DIRECT_MAP; i++) {
		faults("load", CODE(LOAD_ADDRESS MASK("rsi") "mov (%%rsi), %%rdx;" FINISH), addresses[i]);
		faults("store", CODE(LOAD_ADDRESS MASK("rsi") "mov %%rdx, (%%rsi);" FINISH), addresses[i]);
	}
	faults("lowest address", CODE("mov " STRING(UP_MIN_DISPLACEMENT) ", %%rdx;" FINISH), 0);
	faults("highest address", CODE(LOAD_ADDRESS MASK("rsi") "mov 0x7fffffff(%%rsi), %%rdx;" FINISH), -1);
	faults("endless loop", CODE("xor %%esi, %%esi; 1:" SPEND("6(%%r8)") "jmp 1b;" FINISH), 0);
	faults("huge count",
	       CODE(LOAD_ADDRESS "mov %%rsi, %%rcx; mov " SLOT(SP) ", %%rdi;" MASK("rcx") MASK("rdi")
			    SPEND("(%%r8,%%rcx)") "rep stosb;" FINISH),
	       -1);
	/* The fault lands on the instruction that raised it. */
	check(run("faulting landing", CODE("xor %%esi, %%esi; div %%esi"), 0,
		  (struct up_point){ .kind = UP_EXIT_UNSUPPORTED, .landing = 2 }) == 0);
	check(counts.exits[UP_EXIT_FAULT]);
	check(run("no exit", CODE("xor %%esi, %%esi"), 0, back) == 0);

	crashes("kernel stack", CODE(LOAD_ADDRESS "mov %%rsi, " SLOT(SP) ";" FINISH),
		addresses[IN_IMAGE] + 16, back, signal_for_stack(addresses[IN_IMAGE] + 16));
	crashes("call from the edge", CODE("mov $" STRING(SYS_getppid) ", %%eax;" FINISH), 0,
		(struct up_point){ .ip = (1UL << UP_ADDRESS_BITS) - PAGE - 1, .kind = UP_POINT_CALL },
		SIGSEGV);
	puts("the kernel is unharmed");
}
