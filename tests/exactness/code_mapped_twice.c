/* Mappings of one file have the same sites and the same bytes, and each stays in its own code. */
#include "code.h"

typedef void *own_address_fn(void);

int main(void)
{
	/* A call, and then: lea 0(%rip), %rax; ret */
	static const uint8_t code[] = { 0xb8, SYS_getppid, 0, 0, 0, 0x0f, 0x05,
					0x48, 0x8d, 0x05, 0, 0, 0, 0, 0xc3 };
	own_address_fn *copies[3];

	write_file("code", 0, code, sizeof(code));
	for (int i = 0; i < 3; i++)
		copies[i] = map_code("code", NULL);
	/* The one in the middle comes first, so a later one lies on either side of it. */
	for (int turn = 1; turn <= 3; turn++) {
		own_address_fn *copy = copies[turn % 3];

		for (int i = 0; i < ROUNDS; i++)
			check(copy() == (char *)copy + sizeof(code) - 1);
	}
	puts("each copy ran its own code");
}
