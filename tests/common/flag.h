/* The flags that change how instructions behave. */
#pragma once

#include "harness.h"

#define TRAP_FLAG 0x100
#define DIRECTION_FLAG 0x400
#define ALIGNMENT_FLAG 0x40000

/* Runs assembly with more flags set. The stack pointer steps over the red zone meanwhile. */
#define WITH_FLAGS(flags, text)                                       \
	"lea -128(%%rsp), %%rsp; pushf; pushf; or " flags ", (%%rsp); popf;" text \
	"; popf; lea 128(%%rsp), %%rsp;"
