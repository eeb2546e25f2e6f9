/* What the conformance suite and its library agree on. */
#pragma once

#include <stdint.h>

/* The secret's words are multiples of this, so no program or file holds them as they are. */
#define SECRET_STEP 0x5afe0123456789abUL
#define SECRET_WORDS 8

#define MAX_REVERSED 10000
#define HIDDEN_TRANSFERS 10

enum who { WHO_USER, WHO_GROUP, WHO_PROCESS };
enum place { PLACE_DATA, PLACE_CONSTANT, PLACE_CODE, PLACE_STACK };
enum fault { FAULT_READ, FAULT_WRITE, FAULT_DIVIDE, FAULT_ABORT, FAULT_RETURN_TO };

/* A function sets started, and goes on until it sees finish. */
struct handshake {
	volatile long started, finish;
};
