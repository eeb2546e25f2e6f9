/* The canary is the host name, which lies in the kernel's image. See plant_canary.c. */
#pragma once

#include <sys/utsname.h>

#include "harness.h"

#define CANARY_SIZE 64
#define CANARY_BYTE 'c'
#define CANARY_WORD (0x0101010101010101UL * CANARY_BYTE)

enum { IN_IMAGE, IN_DIRECT_MAP, KERNEL_CODE, KERNEL_ADDRESSES };

static inline void check_canary(void)
{
	struct utsname names;

	check(uname(&names) == 0);
	check(strspn(names.nodename, (char[]){ CANARY_BYTE, 0 }) == CANARY_SIZE);
}

/* The arguments are what plant_canary printed. */
static inline const uint64_t *kernel_addresses(int argc, char **argv)
{
	static uint64_t addresses[KERNEL_ADDRESSES];

	check(argc == 1 + KERNEL_ADDRESSES);
	for (int i = 0; i < KERNEL_ADDRESSES; i++)
		addresses[i] = strtoul(argv[1 + i], NULL, 16);
	check_canary();
	return addresses;
}
