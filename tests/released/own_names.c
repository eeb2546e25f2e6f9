/* An anycall program for the first release, whose headers had none of the names that it defines. */
#include <anycall/program.h>

#define PATH_MAX 16

static int isdigit(int byte)
{
	return byte >= '0' && byte <= '9';
}

static long atoi(const char *text)
{
	long number = 0;

	for (int i = 0; i < 8 && isdigit(text[i]); i++)
		number = 10 * number + text[i] - '0';
	return number;
}

static long time(void)
{
	struct timespec now;

	return clock_gettime(CLOCK_REALTIME, &now) ? -1 : now.tv_sec;
}

ANYCALL_PROGRAM(own_names, struct anycall_words, arguments)
{
	char word[PATH_MAX];

	memset(word, 0, sizeof(word));
	if (!arguments->count || anycall_string_from_user(word, arguments->words[0], sizeof(word)) < 0)
		return 1;
	if (time() < 0 || send(-1, "x", strlen("x"), 0) >= 0 || recv(-1, word, 1, 0) >= 0)
		return 2;
	return atoi(word);
}
