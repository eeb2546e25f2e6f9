/* Kernel addresses that the translator can see, as constants in the code, fault like any other. */
#include "canary.h"
#include "catch.h"
#include "code.h"

/* From here, a 32-bit displacement wraps round into the kernel's image. */
#define LOW_PAGE 0x100000UL

enum operand { ABSOLUTE_32, ABSOLUTE_64, RELATIVE_32 };

static const struct form {
	const char *name, *before;
	enum operand operand;
	const char *after;
} forms[] = {
	{ "absolute load", "\x48\x8b\x04\x25", ABSOLUTE_32, "" },
	{ "absolute store", "\x48\x89\x04\x25", ABSOLUTE_32, "" },
	{ "offset load", "\x48\xa1", ABSOLUTE_64, "" },
	{ "offset store", "\x48\xa3", ABSOLUTE_64, "" },
	{ "relative load", "\x48\x8b\x05", RELATIVE_32, "" },
	{ "relative store", "\x48\x89\x05", RELATIVE_32, "" },
	{ "constant pointer", "\x48\xb8", ABSOLUTE_64, "\x48\xff\x08" },
	{ "extended pointer", "\x48\xc7\xc0", ABSOLUTE_32, "\x48\xff\x08" },
	{ "relative pointer", "\x48\x8d\x05", RELATIVE_32, "\x48\xff\x08" },
	{ "zero base", "\x31\xc0\x48\xff\x88", ABSOLUTE_32, "" },
	{ "direct jump", "\xe9", RELATIVE_32, "" },
	{ "direct call", "\xe8", RELATIVE_32, "" },
};

/* Two calls, the access and a return. The second call shows that the site was translated. */
static void *assemble(const struct form *form, uint64_t target, uint64_t address)
{
	struct code model = code_returning(0);
	uint8_t code[64], *at = code;

	at = mempcpy(at, model.call, sizeof(model.call));
	at = mempcpy(at, model.call, sizeof(model.call));
	at = mempcpy(at, form->before, strlen(form->before));
	if (form->operand == RELATIVE_32)
		target -= address + (at - code) + 4;
	at = mempcpy(at, &target, form->operand == ABSOLUTE_64 ? 8 : 4);
	at = mempcpy(at, form->after, strlen(form->after));
	*at++ = model.ret;
	write_file(form->name, 0, code, at - code);
	return map_code(form->name, (void *)address);
}

static void run(void *code)
{
	((code_fn *)code)();
}

static void load(void *address)
{
	*(volatile char *)address;
}

int main(int argc, char **argv)
{
	uint64_t canary = kernel_addresses(argc, argv)[IN_IMAGE];
	void *reported;

	/* A CPU with LASS raises a protection fault, which has no address. */
	check(faults(load, (void *)canary));
	reported = caught.si_code == SI_KERNEL ? NULL : (void *)canary;
	for (size_t i = 0; i < COUNT(forms); i++) {
		void *code = assemble(&forms[i], canary, LOW_PAGE + i * PAGE);

		for (int round = 0; round < 20; round++)
			check(faults(run, code) && caught.si_addr == reported);
		printf("%s: ", forms[i].name);
		print_caught(code);
	}
	check_canary();
}
