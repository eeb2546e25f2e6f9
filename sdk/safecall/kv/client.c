// SPDX-License-Identifier: MIT OR Apache-2.0
/* underpass-kv: the cache from the command line. */
#include <ctype.h>
#include <err.h>
#include <getopt.h>
#include <inttypes.h>
#include <pwd.h>
#include <stdbool.h>
#include <stdio.h>

#include "kv.h"
#include "kv_stubs.h"

enum { NO_SUCH_KEY = 1, FAILED = 2 };

static const char help[] =
	"usage: underpass-kv [OPTION]... COMMAND\n"
	"\n"
	"  get KEY               print the value\n"
	"  set KEY [VALUE]       store VALUE, or standard input\n"
	"  delete KEY\n"
	"  share USER RIGHTS     let USER into your keys: read, write, both or none\n"
	"  usage                 show the keys, bytes and quota\n"
	"  quota USER BYTES      set a quota, which may end in K, M or G (root)\n"
	"  audit                 check the cache's structure (root)\n"
	"\n"
	"  --owner USER          use that user's keys, not your own\n"
	"  --evict               for set: drop the least recently used keys to make room\n"
	"  --json                for usage\n"
	"  --library NAME        the name that the cache was loaded under [kv]\n"
	"\n"
	"The status is 1 if the key does not exist, and 2 for any other failure.\n";

static struct kv_library kv;
static struct kv_request request = { .owner = KV_SELF };
static bool evict, json;
/* One byte more, to tell when standard input is too long. */
static char value[KV_MAX_VALUE + 1];

static const char *explain(long error)
{
	switch (-error) {
	case ENODATA:
		return "no such key";
	case EPERM:
		return "not allowed: that takes the owner's consent, or root";
	case EDQUOT:
		return "the quota is used up; delete keys, or give --evict";
	case ENOSPC:
		return "no room: the cache, its table of users or your list of guests is full";
	case E2BIG:
		return "a key has at most 250 bytes, and a value at most 1 MiB";
	case EUCLEAN:
		return "the cache is damaged";
	case EBUSY:
		return "the cache is sound, but a call is in progress";
	default:
		return safecall_error(error);
	}
}

static long checked(long result)
{
	if (result < 0)
		errx(result == -ENODATA ? NO_SUCH_KEY : FAILED, "%s", explain(result));
	return result;
}

/* Returns what follows the digits, or NULL if there are none or too many. */
static const char *parse_number(const char *text, uint64_t *number)
{
	char *end;

	errno = 0;
	*number = strtoull(text, &end, 10);
	return isdigit((unsigned char)*text) && !errno ? end : NULL;
}

static uint32_t parse_user(const char *text)
{
	struct passwd *entry = getpwnam(text);
	uint64_t number;
	const char *rest = parse_number(text, &number);

	if (!entry && (!rest || *rest || number >= KV_SELF))
		errx(FAILED, "no such user");
	return entry ? entry->pw_uid : number;
}

static uint64_t parse_bytes(const char *text)
{
	static const char units[] = "KMG";
	uint64_t number;
	const char *rest = parse_number(text, &number);
	const char *unit = rest && *rest && !rest[1] ? strchr(units, toupper((unsigned char)*rest)) : NULL;
	int shift = unit ? 10 * (unit - units + 1) : 0;

	if (!rest || (*rest && !unit) || number > UINT64_MAX >> shift)
		errx(FAILED, "a quota is a number of bytes, which may end in K, M or G");
	return number << shift;
}

static const struct kv_request *request_for(const char *key, char *buffer, size_t size)
{
	if (!*key)
		errx(FAILED, "a key cannot be empty");
	request.key = key;
	request.key_size = strlen(key);
	request.value = buffer;
	request.value_size = size;
	return &request;
}

static void get(char **words)
{
	long size = checked(kv_get(&kv, request_for(words[0], value, sizeof(value))));

	if (!isatty(STDOUT_FILENO)) {
		fwrite(value, 1, size, stdout);
		return;
	}
	/* Another user may have written it, and must not get to command the terminal. */
	for (unsigned char *at = (void *)value, *end = at + size; at < end; at++)
		printf((*at >= ' ' && *at <= '~') || *at == '\n' || *at == '\t' ? "%c" : "\\x%02x", *at);
	if (size && value[size - 1] != '\n')
		putchar('\n');
}

static void set(char **words)
{
	size_t size = words[1] ? strlen(words[1]) : fread(value, 1, sizeof(value), stdin);

	if (ferror(stdin))
		err(FAILED, "cannot read the value");
	request.flags = evict ? KV_EVICT : 0;
	checked(kv_set(&kv, request_for(words[0], words[1] ? words[1] : value, size)));
}

static void delete(char **words)
{
	checked(kv_delete(&kv, request_for(words[0], NULL, 0)));
}

static void share(char **words)
{
	static const char *const names[] = {
		"none", [KV_READ] = "read", [KV_WRITE] = "write", [KV_READ | KV_WRITE] = "both"
	};
	uint32_t rights = 0;

	if (request.owner != KV_SELF)
		errx(FAILED, "only your own keys can be shared");
	while (strcmp(words[1], names[rights]))
		if (++rights > (KV_READ | KV_WRITE))
			errx(FAILED, "the rights are read, write, both or none");
	checked(kv_share(&kv, parse_user(words[0]), rights));
}

static void usage(char **words)
{
	struct kv_usage used;

	(void)words;
	checked(kv_usage(&kv, request.owner, &used));
	printf(json ? "{\"schema\": 1, \"keys\": %" PRIu64 ", \"bytes\": %" PRIu64 ", \"quota\": %" PRIu64 "}\n" :
		      "%" PRIu64 " keys, %" PRIu64 " of %" PRIu64 " bytes\n",
	       used.keys, used.bytes, used.quota);
}

static void quota(char **words)
{
	checked(kv_set_quota(&kv, parse_user(words[0]), parse_bytes(words[1])));
}

static void audit(char **words)
{
	(void)words;
	checked(kv_audit(&kv));
}

static const struct command {
	const char *name;
	int least, most;
	void (*run)(char **words);
} commands[] = {
	{ "get", 1, 1, get },	  { "set", 1, 2, set },	    { "delete", 1, 1, delete },
	{ "share", 2, 2, share }, { "usage", 0, 0, usage }, { "quota", 2, 2, quota },
	{ "audit", 0, 0, audit }, { NULL, 0, 0, NULL },
};

int main(int count, char **words)
{
	static const struct option options[] = {
		{ "owner", required_argument, NULL, 'o' }, { "library", required_argument, NULL, 'l' },
		{ "evict", no_argument, NULL, 'e' },	   { "json", no_argument, NULL, 'j' },
		{ "help", no_argument, NULL, 'h' },	   { NULL, 0, NULL, 0 },
	};
	const struct command *command = commands;
	const char *library = NULL;
	int option;

	while ((option = getopt_long(count, words, "h", options, NULL)) != -1) {
		if (option == 'o')
			request.owner = parse_user(optarg);
		else if (option == 'l')
			library = optarg;
		else if (option == 'e')
			evict = true;
		else if (option == 'j')
			json = true;
		else if (option == 'h')
			return fputs(help, stdout) < 0 ? FAILED : 0;
		else
			errx(FAILED, "see --help; a key or value that starts with - goes after --");
	}
	words += optind;
	count -= optind + 1;
	while (command->name && (count < 0 || strcmp(command->name, words[0])))
		command++;
	if (!command->name || count < command->least || count > command->most) {
		fputs(help, stderr);
		return FAILED;
	}

	checked(kv_open(&kv, library));
	command->run(words + 1);
	if (fflush(stdout) || ferror(stdout))
		err(FAILED, "cannot write the result");
}
