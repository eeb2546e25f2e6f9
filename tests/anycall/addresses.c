/*
 * Gives the string functions addresses that are not the program's, and prints the line of each
 * that did not fail with EFAULT. The word is an address of the kernel's, in hexadecimal.
 */
#include <anycall/program.h>

#define FAULTS(expression) (errno = 0, (void)(expression), check(__LINE__, EFAULT))
#define WORKS(expression) (errno = 0, (void)(expression), check(__LINE__, 0))

static __attribute__((noinline)) void check(int line, int expected)
{
	if (errno != expected)
		printf("line %d gave %d\n", line, errno);
}

static __attribute__((noinline)) void unreadable(uint64_t address)
{
	uint64_t scratch = (uint64_t)anycall_scratch(), word = 0, words[] = { address };

	FAULTS(up_anycall_length(address, 8));
	FAULTS(up_anycall_find_byte(address, 8, 0, 0));
	FAULTS(up_anycall_find_string(scratch, address));
	FAULTS(up_anycall_span(address, scratch, 1));
	FAULTS(up_anycall_compare(scratch, address, 8, 0));
	FAULTS(up_anycall_parse(&word, sizeof(word), address, 10, 0));
	FAULTS(up_anycall_move(&word, sizeof(word), 0, address));
	FAULTS(up_anycall_move_user(scratch, 8, address));
	FAULTS(up_anycall_format(&word, sizeof(word), 0, words, sizeof(words)));
	if (word)
		printf("read %lx\n", word);
}

/* The program's own memory is written only where the verifier has seen the buffer. */
static __attribute__((noinline)) void unwritable(uint64_t address)
{
	FAULTS(memset((char __user *)address, 1, 8));
	FAULTS(memcpy((char __user *)address, "1234567", 8));
	FAULTS(memcpy((char __user *)address, anycall_scratch(), 8));
	FAULTS(snprintf((char __user *)address, 8, "text"));
}

/* Mistakes of a program's author, by which a caller could read the stack or learn its address. */
static __attribute__((noinline)) void mistakes(struct anycall_words *arguments, size_t eight)
{
	const char *unmarked = *(const char *volatile *)(void *)arguments->words;
	char __user *scratch = anycall_scratch();
	char text[8] = "1234567", copy[16];

	FAULTS(strlen(unmarked));
	FAULTS(snprintf(scratch, 8, "%s", unmarked));
	FAULTS(access(unmarked, F_OK));

	WORKS(memcpy(scratch, text, eight));
	FAULTS(memcpy(scratch, text, eight + 1));
	FAULTS(memmove(copy, text, eight + 1));
	WORKS(memcpy(scratch, text + eight / 2, 4));
	FAULTS(memcpy(scratch, text + eight / 2, 5));
	FAULTS(write(STDOUT_FILENO, text + eight / 2, eight));

	snprintf(copy, sizeof(copy), "%p %p", text, "literal");
	if (strcmp(copy, "0 0"))
		puts(copy);
}

ANYCALL_PROGRAM(addresses, struct anycall_words, arguments)
{
	uint64_t kernel = strtoul(arguments->words[0], NULL, 16), own = 0;
	uint64_t scratch = (uint64_t)anycall_scratch(), mapped;
	const char *volatile format = "%d %d";
	struct anycall_mapping mapping;
	const void *bytes;

	unreadable(kernel);
	unreadable(0);
	unreadable(-1);
	unreadable(anycall_address_(arguments) + sizeof(*arguments));
	unwritable(kernel);
	unwritable(anycall_address_(&own));
	FAULTS(strlen((const char __user *)anycall_address_(&own)));
	FAULTS(up_anycall_move_user(scratch, 4096, anycall_address_(&own)));
	FAULTS(up_anycall_move_user(scratch, 4096, anycall_address_("literal")));

	mistakes(arguments, strlen(arguments->words[0]) / 2);

	bytes = anycall_map_readonly(&mapping, anycall_scratch(), 16);
	if (!bytes)
		return 1;
	mapped = anycall_address_(bytes);
	WORKS(up_anycall_move_user(scratch + 16, 16, mapped));
	FAULTS(up_anycall_move_user(scratch + 16, 17, mapped));
	anycall_unmap(&mapping);
	unreadable(mapped);

	/* An offset beyond the buffer writes nothing. */
	for (uint64_t offset = 4; offset; offset <<= 31) {
		up_anycall_move(&own, 4, offset, anycall_address_("text"));
		up_anycall_fill(&own, 4, -offset, 'x');
		up_anycall_format(&own, 4, offset, (uint64_t[]){ anycall_address_("text") }, 8);
	}

	errno = 0;
	snprintf(anycall_scratch(), 8, format, 1);
	check(__LINE__, EINVAL);
	printf("%9000d", 1);
	check(__LINE__, EOVERFLOW);
	puts(kernel >> 63 && !own ? "checked" : "no address of the kernel's");
	return 0;
}
