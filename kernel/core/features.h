/* SPDX-License-Identifier: GPL-2.0 */
#ifndef UP_CORE_FEATURES_H
#define UP_CORE_FEATURES_H

#include <linux/bits.h>

enum up_feature {
	UP_BYPASS = BIT(0),
	UP_ANYCALL = BIT(1),
	UP_SAFECALL = BIT(2),
};

/* Those that the module was loaded with. */
extern unsigned int up_features;

#endif
