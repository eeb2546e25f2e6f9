/* Reads a command's line into the request. */
#include "server.h"

/* A time up to 30 days counts from now, and a larger one from 1970. */
#define MAX_RELATIVE_SECONDS (30 * 24 * 3600)

/* Those from SET to CAS bring a value, and those from SET to DELETE name one key. */
enum command {
	UNKNOWN, GET, GETS,
	SET, ADD, REPLACE, APPEND, PREPEND, CAS, INCR, DECR, TOUCH, DELETE,
	FLUSH_ALL, VERBOSITY, VERSION, STATS, QUIT,
};

#define WORD_IS(request, text) \
	((request)->word_size == strlen(text) && !memcmp((request)->word, text, strlen(text)))

/* Returns whether the line has another word. */
static inline bool next_word(struct request *request)
{
	char __user *space = memchr(request->at, ' ', request->end - request->at);

	if (space == request->at) {
		request->at += strspn(request->at, " ");
		space = memchr(request->at, ' ', request->end - request->at);
	}
	request->word = request->at;
	request->word_size = (space ? space : request->end) - request->at;
	request->at = space ? space + 1 : request->end;
	return request->word_size;
}

/* Returns whether the text is a decimal number and nothing else. A line end must follow it. */
static inline bool parse_number(const char __user *text, uint64_t size, uint64_t *number)
{
	char __user *end;

	if (!isdigit(anycall_peek(text)))
		return false;
	errno = 0;
	*number = strtoull(text, &end, 10);
	return end == text + size && !errno;
}

static inline void word_as_number(struct request *request, uint64_t *number, uint64_t most)
{
	if (!parse_number(request->word, request->word_size, number) || *number > most)
		request->malformed = true;
}

static inline void next_number(struct request *request, uint64_t *number, uint64_t most)
{
	next_word(request);
	word_as_number(request, number, most);
}

/* A negative time has passed already. */
static inline void word_as_time(struct request *request)
{
	bool negative = anycall_peek(request->word) == '-';
	uint64_t seconds = 0;

	request->word += negative;
	request->word_size -= negative;
	word_as_number(request, &seconds, UINT32_MAX);
	if (negative)
		request->expires = -seconds;
	else
		request->expires = seconds + (seconds && seconds <= MAX_RELATIVE_SECONDS ? time(NULL) : 0);
}

static inline enum command parse_name(struct request *request)
{
	next_word(request);
	return WORD_IS(request, "get") ? GET :
	       WORD_IS(request, "set") ? SET :
	       WORD_IS(request, "gets") ? GETS :
	       WORD_IS(request, "add") ? ADD :
	       WORD_IS(request, "replace") ? REPLACE :
	       WORD_IS(request, "append") ? APPEND :
	       WORD_IS(request, "prepend") ? PREPEND :
	       WORD_IS(request, "cas") ? CAS :
	       WORD_IS(request, "incr") ? INCR :
	       WORD_IS(request, "decr") ? DECR :
	       WORD_IS(request, "touch") ? TOUCH :
	       WORD_IS(request, "delete") ? DELETE :
	       WORD_IS(request, "flush_all") ? FLUSH_ALL :
	       WORD_IS(request, "verbosity") ? VERBOSITY :
	       WORD_IS(request, "version") ? VERSION :
	       WORD_IS(request, "stats") ? STATS :
	       WORD_IS(request, "quit") ? QUIT : UNKNOWN;
}

static inline bool has_value(enum command command)
{
	return command >= SET && command <= CAS;
}

/* Reads what follows the name and the key. */
static inline void parse_operands(struct request *request, enum command command)
{
	if (has_value(command))
		next_number(request, &request->flags, UINT32_MAX);
	if (has_value(command) || command == TOUCH) {
		next_word(request);
		word_as_time(request);
	}
	if (has_value(command))
		next_number(request, &request->size, INT32_MAX);
	if (command == CAS || command == INCR || command == DECR)
		next_number(request, &request->number, UINT64_MAX);

	/* The delay of a flush and the level of verbosity may be left out. */
	if (!next_word(request)) {
		request->malformed |= command == VERBOSITY;
		return;
	}
	if ((command == FLUSH_ALL || command == VERBOSITY) && !WORD_IS(request, "noreply")) {
		word_as_time(request);
		if (!next_word(request))
			return;
	}
	if (command > VERBOSITY || !WORD_IS(request, "noreply") || next_word(request))
		request->malformed = true;
	request->quiet = !request->malformed;
}
