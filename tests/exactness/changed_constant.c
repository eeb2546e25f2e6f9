/* Read-only data and jump tables are read when the trace runs, and not when it is made. */
#include "code.h"

static int one(void)
{
	return 1;
}

static int two(void)
{
	return 2;
}

static const struct {
	code_fn *function;
	int addend;
} table __attribute__((aligned(PAGE))) = { one, 10 };

static ONE_COPY int lookup(void)
{
	tick();
	return (*(code_fn *const volatile *)&table.function)() + *(const volatile int *)&table.addend;
}

int main(void)
{
	expect_code(lookup, 11);
	write_file("/proc/self/mem", (off_t)&table.addend, &(int){ 20 }, sizeof(int));
	expect_code(lookup, 21);
	write_file("/proc/self/mem", (off_t)&table.function, &(code_fn *){ two }, sizeof(code_fn *));
	expect_code(lookup, 22);
}
