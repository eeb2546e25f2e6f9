/*
 * Generated code that keeps its bytes but may no longer be executed faults. The traces of another
 * page of the same mapping stay.
 */
#include "code.h"

static sigjmp_buf escape;

static void on_fault(int number UNUSED, siginfo_t *info UNUSED, void *context UNUSED)
{
	siglongjmp(escape, 1);
}

static ONE_COPY bool faults(code_fn *code)
{
	if (sigsetjmp(escape, 0))
		return true;
	tick();
	check(code() == 1);
	return false;
}

int main(void)
{
	char *pages = map_pages(2, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE);
	struct code *changing = (void *)pages, *steady = (void *)(pages + PAGE);

	*changing = code_returning(1);
	*steady = code_returning(2);
	handle(SIGSEGV, on_fault, SA_NODEFER);
	expect_code((code_fn *)steady, 2);
	for (int change = 0; change < 3; change++) {
		for (int i = 0; i < ROUNDS; i++)
			check(!faults((code_fn *)changing));
		check(mprotect(changing, PAGE, PROT_READ) == 0);
		check(faults((code_fn *)changing));
		check(mprotect(changing, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC) == 0);
	}
	expect_code((code_fn *)steady, 2);
}
