/* The arguments of getpids.c. */
#ifndef GETPIDS_H
#define GETPIDS_H

#include <anycall/program.h>

/* The verifier follows a plain loop through each of its rounds, so it needs a bound. */
#define MAX_CALLS 1000

struct getpids {
	uint32_t calls;
	uint32_t stepped; /* use anycall_loop(), which needs none */
	pid_t pid;
};

#endif
