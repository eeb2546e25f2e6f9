/* SPDX-License-Identifier: GPL-2.0 */
#ifndef UP_CORE_PROBE_H
#define UP_CORE_PROBE_H

/* A function to call at one of the kernel's tracepoints. */
struct up_probe {
	const char *name;
	void *function;
	struct tracepoint *tracepoint;
};

/* Registers all of them, or none. */
int up_probes_register(struct up_probe *probes, unsigned int count);
/* Afterwards none of them is still running. */
void up_probes_unregister(struct up_probe *probes, unsigned int count);

#endif
