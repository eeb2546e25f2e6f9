/* SPDX-License-Identifier: GPL-2.0 */
/* The handlers that loop.S can call directly. It includes this too. */
#ifndef UP_BYPASS_HANDLERS_H
#define UP_BYPASS_HANDLERS_H

#define UP_HANDLERS		64

#define UP_EIGHT_HANDLERS(each, n) \
	each(n##0) each(n##1) each(n##2) each(n##3) each(n##4) each(n##5) each(n##6) each(n##7)
#define UP_EACH_HANDLER(each) \
	UP_EIGHT_HANDLERS(each, a) UP_EIGHT_HANDLERS(each, b) UP_EIGHT_HANDLERS(each, c) \
	UP_EIGHT_HANDLERS(each, d) UP_EIGHT_HANDLERS(each, e) UP_EIGHT_HANDLERS(each, f) \
	UP_EIGHT_HANDLERS(each, g) UP_EIGHT_HANDLERS(each, h)

#endif
