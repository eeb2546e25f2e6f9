/* A hand-made trace that breaks one of the verifier's rules is refused, with that rule. */
#include "session.h"

static struct session session;

static void expect(const char *reason, struct code code)
{
	struct up_point point = point_at_site(&session);
	struct up_install request = install_request(&session, code, &point);
	int error = refusal(session.fd, UP_IOC_INSTALL, &request);

	printf("at %u: %s\n", request.refused_at, request.reason);
	check(error == EINVAL && strstr(request.reason, reason));
	check(request.refused_at < request.code_size);
}

int main(void)
{
	start_session(&session, "1000");

	expect("allow list", CODE("cli;" LEAVE));
	expect("allow list", CODE("mov %%cr3, %%rdx;" LEAVE));
	expect("allow list", CODE("wrmsr;" LEAVE));
	expect("allow list", CODE("syscall;" LEAVE));
	expect("allow list", CODE("ret"));
	expect("allow list", CODE("jmp *%%rdx"));
	expect("allow list", CODE("pop %%rdx;" LEAVE));
	expect("allow list", CODE("std;" LEAVE));
	expect("allow list", CODE(MASK("rdx") "mov %%gs:(%%rdx), %%rdx;" LEAVE));
	expect("bit offset", CODE(MASK("rdx") "bts %%rsi, (%%rdx);" LEAVE));
	expect("allow list", CODE(LEAVE ".byte 0x48, 0xba, 0"));

	expect("stack pointer", CODE("mov %%rsp, %%rdx;" LEAVE));
	expect("stack pointer", CODE("xchg %%rdx, %%rsp;" LEAVE));
	expect("kernel address", CODE("lea 0(%%rip), %%rdx;" LEAVE));
	expect("kernel address", CODE("lea 8(%%rsp), %%rdx;" LEAVE));
	expect("not to a slot", CODE("mov " STRING(UP_SLOTS_SIZE) "(%%rsp), %%rdx;" LEAVE));
	expect("not to a slot", CODE("mov %%rdx, -8(%%rsp);" LEAVE));
	expect("not to a slot", CODE("mov %%rdx, " SLOT(LOW) ";" LEAVE));
	expect("not to a slot", CODE("mov %%rdx, " SLOT(BUDGET) ";" LEAVE));
	expect("no point", CODE("movl $2, " SLOT(EXIT)));

	expect("unmasked base", CODE("mov (%%rdx), %%rdx;" LEAVE));
	expect("unmasked base", CODE("mov 0(%%rip), %%rdx;" LEAVE));
	expect("unmasked base", CODE(MASK("rdx") "not %%rdx; mov (%%rdx), %%rdx;" LEAVE));
	expect("unmasked base", CODE("jz 1f;" MASK("rdx") "1: mov (%%rdx), %%rdx;" LEAVE));
	expect("index", CODE(MASK("rdx") "mov (%%rdx,%%rsi), %%rdx;" LEAVE));
	expect("displacement", CODE(MASK("rdx") "mov -0x70000000(%%rdx), %%rdx;" LEAVE));
	expect("displacement", CODE("mov 0xffffffff81000000, %%rdx;" LEAVE));
	expect("probe", CODE(MASK("rdx") "movzbl " STRING(UP_PROBE_DISPLACEMENT) "(%%rdx), %%edx;" LEAVE));
	expect("string", CODE(MASK("rsi") "movsq;" LEAVE));

	expect("leaves the code", CODE(LEAVE "jmp . + 4096"));
	expect("leaves the code", CODE("jmp . - 16;" LEAVE));
	expect("lands in", CODE("jz . + 3; mov $0xfafafafa, %%edx;" LEAVE));
	expect("too little budget", CODE("1: jmp 1b;" LEAVE));
	expect("too little budget", CODE("1:" SPEND("1(%%r8)") "jmp 1b;" LEAVE));
	expect("budget sequence", CODE("1:" SPEND("-9(%%r8)") "jmp 1b;" LEAVE));
	expect("no budget", CODE(MASK("rdi") "rep stosb;" LEAVE));
	expect("loses a mask", CODE(MASK("rdx") "1: mov (%%rdx), %%rdx;" SPEND("9(%%r8)") "jmp 1b;" LEAVE));
	expect("too long", CODE(".rept " STRING(UP_MAX_DEPTH) "; inc %%edx; .endr;" LEAVE));

	check(totals_of(&session).counts.exits[UP_EXIT_UNSUPPORTED] == 0);
	fflush(stdout);
	check(end_session(&session) == 0);
}
