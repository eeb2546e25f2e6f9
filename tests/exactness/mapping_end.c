/* Code that ends with its mapping runs, and code that runs over the end faults there. */
#include "catch.h"
#include "code.h"

static void run(void *code)
{
	((code_fn *)code)();
}

/* Maps the first `length` bytes of some code so that they end a page. The rest follow as data. */
static char *place(size_t length, int next_protection)
{
	char *pages = map_pages(2, PROT_READ | PROT_WRITE, MAP_PRIVATE), path[32];
	struct code code = code_returning(7);

	sprintf(path, "code-%zu", length);
	write_file(path, PAGE - length, &code, length);
	memcpy(pages + PAGE, (char *)&code + length, sizeof(code) - length);
	check(mprotect(pages + PAGE, PAGE, next_protection) == 0);
	return (char *)map_code(path, pages) + PAGE - length;
}

int main(void)
{
	static const size_t cuts[] = { offsetof(struct code, move), offsetof(struct code, constant) + 2,
				       offsetof(struct code, ret) };

	expect_code((code_fn *)place(sizeof(struct code), PROT_NONE), 7);
	for (size_t i = 0; i < COUNT(cuts); i++) {
		char *code = place(cuts[i], i % 2 ? PROT_NONE : PROT_READ);

		for (int round = 0; round < 20; round++)
			check(faults(run, code));
		print_caught(code);
	}
}
