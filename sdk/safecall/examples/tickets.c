#include <underpass/safe.h>

SAFE_LIBRARY(tickets, 1);

#define TICKETS 1000

static struct safe_lock lock;
static uint32_t holders[TICKETS];
static long issued;

SAFE_ENTRY(take, void)
{
	uint32_t user = safe_user();
	long ticket = -ENOSPC;

	safe_lock(&lock);
	if (issued < TICKETS) {
		ticket = issued++;
		holders[ticket] = user;
	}
	safe_unlock(&lock);
	return ticket;
}

SAFE_ENTRY(holder, long ticket, uint32_t *user)
{
	bool valid;

	safe_lock(&lock);
	valid = ticket >= 0 && ticket < issued;
	safe_unlock(&lock);
	return valid ? safe_write(user, &holders[ticket], sizeof(*user)) : -ERANGE;
}
