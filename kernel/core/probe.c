// SPDX-License-Identifier: GPL-2.0
/* Attaches to tracepoints, which the kernel does not export, by name. */
#include <linux/tracepoint.h>

#include "probe.h"

static void __init match_tracepoint(struct tracepoint *tracepoint, void *data)
{
	struct up_probe *probe = data;

	if (!strcmp(tracepoint->name, probe->name))
		probe->tracepoint = tracepoint;
}

int __init up_probes_register(struct up_probe *probes, unsigned int count)
{
	unsigned int i;
	int err;

	for (i = 0; i < count; i++) {
		struct up_probe *probe = &probes[i];

		for_each_kernel_tracepoint(match_tracepoint, probe);
		err = probe->tracepoint ?
		      tracepoint_probe_register(probe->tracepoint, probe->function, NULL) : -ENOENT;
		if (err) {
			pr_err("cannot use the tracepoint %s: error %d\n", probe->name, err);
			up_probes_unregister(probes, i);
			return err;
		}
	}
	return 0;
}

void up_probes_unregister(struct up_probe *probes, unsigned int count)
{
	while (count--)
		tracepoint_probe_unregister(probes[count].tracepoint, probes[count].function, NULL);
	tracepoint_synchronize_unregister();
}
