#include <stdio.h>

#include "tickets.h"

int main(void)
{
	struct tickets_library tickets;
	long ticket, result = tickets_open(&tickets, NULL);
	uint32_t user;

	if (result == 0)
		result = ticket = tickets_take(&tickets);
	if (result >= 0)
		result = tickets_holder(&tickets, ticket, &user);
	if (result < 0) {
		fprintf(stderr, "queue: %s\n", safecall_error(result));
		return 1;
	}
	printf("ticket %ld belongs to user %u\n", ticket, user);
}
