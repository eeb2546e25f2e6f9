/* A filter judges each bypassed call by its arguments. */
#include "filter.h"

int main(void)
{
	check(run_until_marked() > 0);
	filter_marked(SECCOMP_RET_ERRNO | EXDEV, 0);
	check(run_until_marked() == -EXDEV);
	puts("refused");
}
