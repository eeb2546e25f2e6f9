/* An anycall program that calls getpid over and over. */
#include "getpids.h"

ANYCALL_STEP(call_once, uint32_t index __attribute__((unused)), struct getpids *getpids,
	     void *fixed __attribute__((unused)))
{
	getpids->pid = getpid();
	return 0;
}

ANYCALL_PROGRAM(call_getpid, struct getpids, getpids)
{
	uint32_t calls = getpids->calls;

	if (getpids->stepped)
		return anycall_loop(calls, call_once, getpids, NULL) < 0;
	for (uint32_t i = 0; i < calls && i < MAX_CALLS; i++)
		getpids->pid = getpid();
	return 0;
}
