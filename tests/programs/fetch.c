/*
 * Fetches files from nginx over many connections, and checks each body against the file.
 * Prints each file's headers, which may not vary, and how many workers answered.
 *
 * usage: fetch ROUNDS FILE...
 */
#include <arpa/inet.h>
#include <sys/socket.h>

#include "harness.h"

#define CONNECTIONS 32
#define MAX_SIZE 16384

struct file {
	char request[128], *head, body[MAX_SIZE];
	size_t size;
};

static int connect_to_server(void)
{
	struct sockaddr_in address = { AF_INET, htons(8080), { htonl(INADDR_LOOPBACK) }, {} };

	for (;;) {
		int fd = socket(AF_INET, SOCK_STREAM, 0);

		if (connect(fd, (struct sockaddr *)&address, sizeof(address)) == 0)
			return fd;
		check(errno == ECONNREFUSED && close(fd) == 0);
		usleep(100000);
	}
}

/* Removes a header that differs between answers, and returns its value as a number. */
static long take_header(char *head, const char *name)
{
	char *start = strstr(head, name), *end;
	long value;

	check(start);
	value = atol(start + strlen(name));
	end = strchrnul(start + 2, '\r');
	memmove(start, end, strlen(end) + 1);
	return value;
}

/* Returns the worker that answered. */
static long receive(int fd, struct file *file)
{
	static char answer[2 * MAX_SIZE];
	char *gap = NULL;
	size_t size = 0;
	long worker;

	while (!gap || answer + size < gap + 4 + file->size) {
		ssize_t length = read(fd, answer + size, sizeof(answer) - size);

		check(length > 0);
		size += length;
		gap = memmem(answer, size, "\r\n\r\n", 4);
	}
	check(answer + size == gap + 4 + file->size && !memcmp(gap + 4, file->body, file->size));
	*gap = 0;
	take_header(answer, "\r\nDate: ");
	worker = take_header(answer, "\r\nX-Worker: ");
	if (!file->head) {
		file->head = strdup(answer);
		puts(answer);
	}
	check(!strcmp(file->head, answer));
	return worker;
}

int main(int argc, char **argv)
{
	int count = argc - 2, connections[CONNECTIONS];
	struct file *files = calloc(count, sizeof(*files));
	long first_worker = 0;
	bool another = false;

	for (int i = 0; i < count; i++) {
		files[i].size = read(open(argv[2 + i], O_RDONLY), files[i].body, MAX_SIZE);
		check(files[i].size < MAX_SIZE);
		sprintf(files[i].request, "GET /%.64s HTTP/1.1\r\nHost: lab\r\n\r\n", argv[2 + i]);
	}
	for (int i = 0; i < CONNECTIONS; i++)
		connections[i] = connect_to_server();
	for (int round = atoi(argv[1]); round > 0; round--) {
		for (int i = 0; i < CONNECTIONS; i++) {
			const char *request = files[i % count].request;

			check(write(connections[i], request, strlen(request)) > 0);
		}
		for (int i = 0; i < CONNECTIONS; i++) {
			long worker = receive(connections[i], &files[i % count]);

			first_worker = first_worker ?: worker;
			another |= worker != first_worker;
		}
	}
	puts(another ? "both workers answered" : "one worker answered");
}
