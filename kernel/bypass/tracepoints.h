/* SPDX-License-Identifier: GPL-2.0 */
/* The module's own tracepoints, for whoever debugs it. A process is named by its id in the session. */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM underpass

#if !defined(UP_BYPASS_TRACEPOINTS_H) || defined(TRACE_HEADER_MULTI_READ)
#define UP_BYPASS_TRACEPOINTS_H

#include <linux/tracepoint.h>

#include "bypass.h"

TRACE_DEFINE_ENUM(UP_EXIT_UNKNOWN_TARGET);
TRACE_DEFINE_ENUM(UP_EXIT_UNSUPPORTED);
TRACE_DEFINE_ENUM(UP_EXIT_FAULT);
TRACE_DEFINE_ENUM(UP_EXIT_SIGNAL);
TRACE_DEFINE_ENUM(UP_EXIT_BUDGET);

TRACE_EVENT(underpass_install,
	    TP_PROTO(const struct up_fragment *request, int err),
	    TP_ARGS(request, err),
	    TP_STRUCT__entry(__field(u64, site)
			     __field(u64, start)
			     __field(u32, process)
			     __field(u32, size)
			     __field(int, err)
			     __array(char, reason, UP_REASON_SIZE)),
	    TP_fast_assign(__entry->site = request->install.site;
			   __entry->start = request->key.ip ?: request->install.site;
			   __entry->process = request->install.process;
			   __entry->size = request->install.code_size;
			   __entry->err = err;
			   memcpy(__entry->reason, request->install.reason, UP_REASON_SIZE);),
	    TP_printk("process=%u site=%#llx start=%#llx size=%u error=%d %s", __entry->process,
		      __entry->site, __entry->start, __entry->size, __entry->err, __entry->reason));

TRACE_EVENT(underpass_exit,
	    TP_PROTO(const struct up_chain *chain),
	    TP_ARGS(chain),
	    TP_STRUCT__entry(__field(u64, site)
			     __field(u64, ip)
			     __field(u32, kind)),
	    TP_fast_assign(__entry->site = chain->site->ip;
			   __entry->ip = chain->regs->ip;
			   __entry->kind = chain->path.exit;),
	    TP_printk("site=%#llx ip=%#llx kind=%s", __entry->site, __entry->ip,
		      __print_symbolic(__entry->kind,
				       { UP_EXIT_UNKNOWN_TARGET, "unknown_target" },
				       { UP_EXIT_UNSUPPORTED, "unsupported" },
				       { UP_EXIT_FAULT, "fault" },
				       { UP_EXIT_SIGNAL, "signal" },
				       { UP_EXIT_BUDGET, "budget" })));

/* The range is empty if the cause is a writer of a file. */
TRACE_EVENT(underpass_invalidate,
	    TP_PROTO(const struct up_process *process, unsigned long start, unsigned long end),
	    TP_ARGS(process, start, end),
	    TP_STRUCT__entry(__field(u64, start)
			     __field(u64, end)
			     __field(u32, process)
			     __field(u32, left)),
	    TP_fast_assign(__entry->start = start;
			   __entry->end = end;
			   __entry->process = process->id;
			   __entry->left = process->trace_count + process->fragment_count;),
	    TP_printk("process=%u start=%#llx end=%#llx traces_left=%u", __entry->process,
		      __entry->start, __entry->end, __entry->left));

#endif

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH .
#undef TRACE_INCLUDE_FILE
#define TRACE_INCLUDE_FILE tracepoints
#include <trace/define_trace.h>
