/* Has commands run by administer.sh, which stays root and is not accelerated. */
#pragma once

#include "harness.h"

enum { COMMANDS = 3, ANSWERS };

/* Whether `underpass` with these words succeeds, or with a `refusal` fails and says that. */
static inline bool administer(const char *words, const char *refusal)
{
	char answer[1024] = "";
	bool as_expected;

	check(dprintf(COMMANDS, "%s\n", words) > 0);
	for (size_t length = 0; !strchr(answer, '\n'); length++)
		check(length < sizeof(answer) - 1 && read(ANSWERS, answer + length, 1) == 1);
	as_expected = refusal ? atoi(answer) == 125 && strstr(answer, refusal) : !strcmp(answer, "0 \n");
	if (!as_expected)
		fprintf(stderr, "%s: %s", words, answer);
	return as_expected;
}
