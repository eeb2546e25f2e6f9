// SPDX-License-Identifier: GPL-2.0
/* The parameter "features". What it leaves out gets no device and no hook. */
#include <linux/module.h>
#include <linux/string.h>
#include <linux/sysfs.h>

#include "features.h"

/* In the order of their bits. */
static const char *const names[] = { "bypass", "anycall", "safecall" };

unsigned int up_features __ro_after_init = UP_BYPASS | UP_ANYCALL | UP_SAFECALL;

static int features_set(const char *value, const struct kernel_param *parameter)
{
	char list[64], *rest = list;
	unsigned int chosen = 0;
	int number = strscpy(list, value, sizeof(list));

	while (number >= 0 && rest) {
		number = match_string(names, ARRAY_SIZE(names), strim(strsep(&rest, ",")));
		chosen |= number < 0 ? 0 : BIT(number);
	}
	if (number < 0) {
		pr_err("features takes a list of bypass, anycall and safecall, with commas between\n");
		return -EINVAL;
	}
	up_features = chosen;
	return 0;
}

static int features_get(char *page, const struct kernel_param *parameter)
{
	unsigned int i;
	int size = 0;

	for (i = 0; i < ARRAY_SIZE(names); i++)
		if (up_features & BIT(i))
			size += sysfs_emit_at(page, size, "%s%s", size ? "," : "", names[i]);
	return size + sysfs_emit_at(page, size, "\n");
}

static const struct kernel_param_ops features_ops = { .set = features_set, .get = features_get };
module_param_cb(features, &features_ops, NULL, 0444);
MODULE_PARM_DESC(features, "Which of bypass,anycall,safecall to offer; all by default");
