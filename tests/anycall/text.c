/*
 * Uses the string functions, the formats and signed division as ordinary C does. Both builds
 * must print the same. The words are "-17" and "a User's string".
 */
#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <anycall/program.h>

#define SHOW(expression) printf("%d: %ld\n", __LINE__, (long)(expression))
#define SIGN(expression) SHOW(sign(expression))
#define OFFSET(found, start) ({ const char *at = (found); SHOW(at ? at - (start) : -1); })
#define PART static __attribute__((noinline)) void

static int sign(int number)
{
	return (number > 0) - (number < 0);
}

PART formats(const char __user *user, long n)
{
	const char *volatile loose = "%+ d|%-05d|%08.3d|%#.0o|%#x|%.0d|\n";
	char text[12];

	printf("%d|%5d|%-5d|%05d|%+d|% d|%.4d|%u\n", (int)n, 42, 42, (int)n, 7, 7, (int)n, (int)n);
	printf("%ld|%lu|%lx|%#lX|%#o|%zu|%lld\n", LONG_MIN, n, n, -n, 8, sizeof(n), (long long)n);
	printf("%hhd|%hhu|%hd|%c|%3c|%-3c|%%\n", (signed char)-3, (unsigned char)250, (short)-9, 'a', 'b', 'c');
	printf("%s|%20s|%-20s|%.3s|%*s|%.*s|%p\n", user, user, user, user, -6, "ab", 2, "xyz", (void *)16);
	printf(loose, 1, 2, 3, 0, 0, 0);
	SHOW(snprintf(text, n + 29, "%s!", user));
	puts(text);
	SHOW(snprintf(text, n + 17, "%s", "nothing"));
	SHOW(snprintf(NULL, 0, "%1000000ld", n));
	SHOW(sprintf(text, "%ld%%", n));
	fputs(text, stdout);
	putchar('\n');
	puts(strerror(ENOTDIR));
}

static void parse(const char *text, int base)
{
	char *end;
	long number;
	int error;

	errno = 0;
	number = strtol(text, &end, base);
	error = errno;
	printf("%s: %ld, then \"%s\", %d; %lu\n", text, number, end, error, strtoul(text, NULL, base));
}

PART numbers(const char __user *user)
{
	static const char texts[][24] = {
		"", " \t+12x", "-", "0x", "0X1fg", "-017", "089", "zZ", "9223372036854775807",
		"9223372036854775808", "-9223372036854775808", "-9223372036854775809",
		"18446744073709551616",
	};
	char own[] = "12 34,5", *end;
	char __user *user_end;

	for (size_t i = 0; i < sizeof(texts) / sizeof(*texts); i++) {
		parse(texts[i], 0);
		parse(texts[i], i % 2 ? 36 : 16);
	}
	SHOW(strtol(own, &end, 10));
	SHOW(*end);
	SHOW(strtol(end, &end, 10));
	SHOW(atoi(end + 1));
	SHOW(strtoll(user, &user_end, 8));
	SHOW(user_end - user);
}

PART division(long n)
{
	volatile long dividends[] = { n, -n, LONG_MIN, 0 }, divisors[] = { 5, -5 };

	for (int i = 0; i < 8; i++) {
		long a = dividends[i / 2], b = divisors[i % 2];

		printf("%ld %ld %d %d %ld %ld %d\n", a / b, a % b, (int)a / (int)b, (int)a % (int)b,
		       a / 10, a % 8, (short)a / -3);
	}
	SHOW(labs(n) + abs((int)n));
}

PART searches(const char __user *user)
{
	char own[32] = "key=one two=2";
	char *equals = strchr(own, '=');

	SHOW(strlen(user) + 100 * strlen(own) + 10000 * strlen("four"));
	SHOW(strnlen(user, 3) + 100 * strnlen(own, 30));
	SHOW(strchr(user, 's') - user);
	SHOW(strrchr(user, 's') - user);
	SHOW(strchr(user, 0) - user);
	SHOW(!strchr(user, '#') + !strstr(user, "strings") + !strpbrk(own, "#!"));
	SHOW(strstr(user, "str") - user);
	OFFSET(strstr(own, ""), own);
	OFFSET(strpbrk(own, " o"), own);
	OFFSET(memchr(own, 0, sizeof(own)), own);
	SHOW((char __user *)memrchr(user, ' ', 10) - user);
	SHOW(strspn(own, "yek") + 100 * strcspn(user, "'"));
	SHOW(anycall_peek(strchr(strchr(own, ' ') + 1, '=') + 1));
	if (equals)
		*equals = 0;
	puts(own);
}

PART comparisons(const char __user *user)
{
	char own[] = "a user's";

	SIGN(strcmp(user, "a User's string"));
	SIGN(strcmp(user, own));
	SIGN(strcmp("a", user));
	SIGN(strncmp(own, user, 2));
	SIGN(strcasecmp(user, own));
	SIGN(strncasecmp(user, own, 8));
	SIGN(memcmp(user, "a \377", 3));
	SIGN(memcmp("a\0b", "a\0c", 3));
	for (int c = 0; c < 128; c += 9)
		printf("%d%d%d%d%d%d ", !isalnum(c), !isspace(c), !isxdigit(c), !ispunct(c), toupper(c),
		       tolower(c));
	puts("");
}

PART copies(const char __user *user, long n)
{
	char __user *scratch = anycall_scratch();
	char own[200];

	memset(own, '.', sizeof(own));
	puts(strncat(strcat(strcpy(own, "own, "), user), "12345", 2));
	memmove(own + 2, own, -n);
	memcpy(own, user, 4);
	memset(own + 8, '-', n + 20);
	puts(own);
	strncpy(own, user, 20);
	SHOW(own[19] + own[14]);

	/* These cross the pieces in which the module reads and writes user memory. */
	memset(scratch, 'x', 1000);
	SHOW(snprintf(scratch + 300, 400, "%0350d%s%100s", 5, user, "cut"));
	memmove(scratch + 7, scratch, 700);
	memmove(scratch + 100, scratch + 111, 700);
	strcat(scratch, own);
	SHOW(strlen(scratch));
	puts(scratch);
}

/* It is not static, and is given a literal. */
__attribute__((noinline)) long field(const char *text, const char *name)
{
	const char *at = strstr(text, name);

	return at ? atol(at + strlen(name)) : -1;
}

/* Each piece goes to an offset that only the run tells. */
PART pieces(const char __user *user, long n)
{
	char line[64];
	int used = 0, fds[2];
	long count;

	used += snprintf(line + used, sizeof(line) - used, "%s, ", user);
	used += snprintf(line + used, sizeof(line) - used, "n=%ld", n);
	used += sprintf(line + used, " m=%ld", n * n);
	strcpy(line + used, "; ");
	used += 2;
	memcpy(line + used, user, n + 23);
	used += 6;
	if (pipe(fds) || write(fds[1], "piped\n", 6) != 6)
		return;
	count = read(fds[0], line + used, sizeof(line) - used);
	SHOW(write(STDOUT_FILENO, line, used + count));
	SHOW(field(line, "m="));
}

ANYCALL_PROGRAM(text, struct anycall_words, arguments)
{
	long n = atol(arguments->words[0]);

	formats(arguments->words[1], n);
	numbers(arguments->words[0]);
	division(n);
	searches(arguments->words[1]);
	comparisons(arguments->words[1]);
	copies(arguments->words[1], n);
	pieces(arguments->words[1], n);
	return 7;
}
