/* Turns a connection's input into its output. It makes no call but for the time. */
#include "parse.h"
#include "store.h"

/* The version of memcached whose protocol this is. Clients ask for it. */
#define PROTOCOL_VERSION "1.4.8"
#define BAD_FORMAT "CLIENT_ERROR bad command line format"
#define TOO_LARGE "SERVER_ERROR object too large for cache"

#define PRINT(request, ...) \
	((request)->output += snprintf((request)->output, MAX_REPLY, __VA_ARGS__))

static inline void reply(struct request *request, const char *line)
{
	if (!request->quiet)
		PRINT(request, "%s\r\n", line);
}

/* A get is served a key at a time, so that its reply need not fit the output at once. */
static inline void serve_key(struct server *server, struct connection *connection, char __user *input)
{
	struct request *request = &server->request;
	struct store *store = &server->store;

	request->at = input + connection->start;
	request->end = input + connection->keys_end;
	if (!next_word(request) || request->word_size > MAX_KEY) {
		reply(request, request->word_size ? BAD_FORMAT : "END");
		connection->start = connection->line_end;
		connection->keys_end = connection->line_end = 0;
		return;
	}
	connection->start = request->at - input;
	store_set_key(store, request->word, request->word_size);
	if (!store_find(store)) {
		server->misses++;
		return;
	}
	server->hits++;
	PRINT(request, "VALUE %.*s %u %u\r\n", (int)store->key_size, (const char *)store->key,
	      store->item.flags, store->item.value_size);
	if (connection->with_cas) {
		request->output -= 2;
		PRINT(request, " %lu\r\n", store->position);
	}
	memcpy(request->output, value_at(store, store->position), store->item.value_size + 2);
	request->output += store->item.value_size + 2;
}

static inline const char *join(struct store *store, enum command command, const char __user *value,
			       uint64_t size)
{
	const char __user *old = value_at(store, store->position);
	uint64_t old_size = store->item.value_size;
	char __user *joined;

	if (old_size + size > MAX_VALUE)
		return TOO_LARGE;
	store->item.value_size += size;
	joined = store_add(store);
	if (command == APPEND) {
		memcpy(joined, old, old_size);
		memcpy(joined + old_size, value, size + 2);
	} else {
		memcpy(joined, value, size);
		memcpy(joined + size, old, old_size + 2);
	}
	return "STORED";
}

static inline const char *keep(struct server *server, enum command command, bool found,
			       const char __user *value)
{
	const struct request *request = &server->request;
	struct store *store = &server->store;

	if (memcmp(value + request->size, "\r\n", 2))
		return "CLIENT_ERROR bad data chunk";
	if (command == CAS && (!found || request->number != store->position))
		return found ? "EXISTS" : "NOT_FOUND";
	if (command != SET && found == (command == ADD))
		return "NOT_STORED";
	if (command == APPEND || command == PREPEND)
		return join(store, command, value, request->size);
	store->item.expires = request->expires;
	store->item.flags = request->flags;
	store->item.value_size = request->size;
	memcpy(store_add(store), value, request->size + 2);
	return "STORED";
}

/* An increase wraps around, and a decrease stops at 0. */
static inline void count(struct server *server, enum command command)
{
	struct request *request = &server->request;
	struct store *store = &server->store;
	char digits[24];
	uint64_t number;
	int size;

	if (!parse_number(value_at(store, store->position), store->item.value_size, &number)) {
		reply(request, "CLIENT_ERROR cannot increment or decrement non-numeric value");
		return;
	}
	if (command == INCR)
		number += request->number;
	else
		number = number > request->number ? number - request->number : 0;
	size = snprintf(digits, sizeof(digits), "%lu\r\n", number);
	store->item.value_size = size - 2;
	memcpy(store_add(store), digits, size);
	if (!request->quiet)
		PRINT(request, "%s", digits);
}

static inline void serve_item(struct server *server, enum command command, const char __user *value)
{
	struct request *request = &server->request;
	struct store *store = &server->store;
	bool found = store_find(store);

	if (has_value(command) && request->size > MAX_VALUE) {
		/* A value that a set could not replace must not be served on. */
		if (found && command == SET)
			store_remove(store);
		reply(request, TOO_LARGE);
	} else if (has_value(command)) {
		reply(request, keep(server, command, found, value));
	} else if (!found) {
		reply(request, "NOT_FOUND");
	} else if (command == DELETE) {
		store_remove(store);
		reply(request, "DELETED");
	} else if (command == TOUCH) {
		store->item.expires = request->expires;
		store_update(store);
		reply(request, "TOUCHED");
	} else {
		count(server, command);
	}
}

static inline void serve_other(struct server *server, struct connection *connection,
			       enum command command)
{
	struct request *request = &server->request;

	if (command == FLUSH_ALL)
		server->store.flush_time = request->expires ? request->expires : -1;
	if (command == QUIT)
		connection->closing = true;
	else if (command == STATS)
		PRINT(request, "STAT get_hits %lu\r\nSTAT get_misses %lu\r\nEND\r\n", server->hits,
		      server->misses);
	else
		reply(request, command == VERSION ? "VERSION " PROTOCOL_VERSION : "OK");
}

/* Returns false if the command has not all arrived. */
static inline bool serve_command(struct server *server, struct connection *connection,
				 char __user *input)
{
	uint32_t waiting = connection->filled - connection->start, line_end;
	struct request *request = &server->request;
	char __user *line = input + connection->start;
	char __user *newline = memchr(line, '\n', waiting < MAX_LINE ? waiting : MAX_LINE);
	enum command command;

	if (!newline) {
		connection->closing = waiting >= MAX_LINE;
		if (connection->closing)
			reply(request, "CLIENT_ERROR line too long");
		return false;
	}
	line_end = newline + 1 - input;
	request->at = line;
	request->end = newline - (newline > line && anycall_peek(newline - 1) == '\r');
	command = parse_name(request);
	if (command == UNKNOWN || (command <= DELETE && !next_word(request))) {
		reply(request, "ERROR");
		connection->start = line_end;
		return true;
	}
	if (command == GET || command == GETS) {
		connection->start = request->word - input;
		connection->keys_end = request->end - input;
		connection->line_end = line_end;
		connection->with_cas = command == GETS;
		return true;
	}

	request->expires = 0;
	request->malformed = command <= DELETE && request->word_size > MAX_KEY;
	if (command <= DELETE && !request->malformed)
		store_set_key(&server->store, request->word, request->word_size);
	parse_operands(request, command);
	if (has_value(command) && !request->malformed) {
		if (request->size <= MAX_VALUE && line_end + request->size + 2 > connection->filled)
			return false;
		connection->discard = request->size + 2;
	}
	connection->start = line_end;
	if (request->malformed)
		reply(request, command <= DELETE ? BAD_FORMAT : "ERROR");
	else if (command <= DELETE)
		serve_item(server, command, input + line_end);
	else
		serve_other(server, connection, command);
	return true;
}

static inline bool is_output_full(const struct connection *connection)
{
	return connection->written > OUTPUT_SIZE - MAX_REPLY;
}

/* Serves one command, or one key of a get. Returns false if it needs more input, or room. */
static inline bool serve_next(struct server *server, struct connection *connection, uint32_t fd)
{
	uint32_t waiting = connection->filled - connection->start;
	char __user *input = input_of(server, fd), *output = output_of(server, fd);
	bool served = true;

	if (!waiting || connection->closing || is_output_full(connection))
		return false;
	if (connection->discard) {
		waiting = waiting < connection->discard ? waiting : connection->discard;
		connection->discard -= waiting;
		connection->start += waiting;
		return true;
	}
	server->request.output = output + connection->written;
	server->request.quiet = false;
	if (connection->line_end)
		serve_key(server, connection, input);
	else
		served = serve_command(server, connection, input);
	connection->written = server->request.output - output;
	return served;
}

/* Moves the start of a command to the front of the input, so that the rest fits behind it. */
static inline void make_input_room(struct server *server, struct connection *connection, uint32_t fd)
{
	char __user *input = input_of(server, fd);

	connection->filled -= connection->start;
	if (connection->start && connection->filled)
		memmove(input, input + connection->start, connection->filled);
	connection->start = 0;
}
