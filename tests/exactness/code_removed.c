/* Translated code in mid-path loses its right to run, its mapping or its file, and then faults. */
#include "catch.h"
#include "code.h"

/* Without a site of its own, so that only a trace from elsewhere holds it. */
static const uint8_t leaf[] = { 0xb8, 7, 0, 0, 0, 0xc3 };

static void run(void *code)
{
	for (int i = 0; i < ROUNDS; i++) {
		tick();
		check(((code_fn *)code)() == 7);
	}
}

int main(void)
{
	void *code = map_pages(1, PROT_NONE, MAP_PRIVATE);

	for (int way = 0; way < 3; way++) {
		write_file("code", 0, leaf, sizeof(leaf));
		check(!faults(run, map_code("code", code)));
		if (way == 0)
			check(mprotect(code, PAGE, PROT_READ) == 0);
		else if (way == 1)
			check(truncate("code", 0) == 0);
		else
			check(munmap(code, PAGE) == 0);
		check(faults(run, code));
		print_caught(code);
	}
}
