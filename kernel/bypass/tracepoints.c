// SPDX-License-Identifier: GPL-2.0
/* The kernel's macros make the code of the module's tracepoints here. sparse cannot follow them. */
#include "bypass.h"

#ifndef __CHECKER__
#define CREATE_TRACE_POINTS
#endif
#include "tracepoints.h"
