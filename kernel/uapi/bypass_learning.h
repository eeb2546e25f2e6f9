/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
/*
 * What a supervisor needs to learn a program piece by piece, and at a bounded
 * cost. underpass.h includes this.
 */
#ifndef _UAPI_BYPASS_LEARNING_H
#define _UAPI_BYPASS_LEARNING_H

#define UP_MAX_FRAGMENTS	16384		/* linked traces in a process */
#define UP_MAX_PROCESS_POINTS	(4096 * 1024)	/* points in all its traces */
#define UP_MAX_LINKS		1024		/* links between two calls */
#define UP_MAX_GENERATED_PAGES	4096		/* pages of generated code in a process */
#define UP_MAX_TRACE_PAGES	256		/* and in a trace */

/*
 * With UP_READ_CODE: read any executable page that is mapped, though its bytes can
 * change unseen. A trace has to compare them before it runs their translation.
 */
#define UP_READ_GENERATED	2

/*
 * Pacing
 *
 * A thread has a debt, in nanoseconds of its own CPU time. Each call that enters
 * the hook adds call_ns, each bypassed call takes off gain_ns, and
 * running pays it back. A thread that is in debt after a window of calls rests
 * until it has paid, unless that window has gained or its process is learning.
 * It owes no more than the rest of its process's quiet time, or one window.
 * A site's samples then add up over all windows, and keep_percent has no meaning.
 */
#define UP_MAX_PACE_NS		(1ULL << 36)	/* every time here is below this */

struct up_pace {
	__u32 enabled;		/* 0: sample as struct up_config says */
	__u32 free_starts;	/* new threads and programs that start without debt */
	__u64 start_ns;		/* the debt with which the later ones start */
	__u64 call_ns;		/* these two until UP_IOC_STEER sets a process's own */
	__u64 gain_ns;
	__u64 hook_ns;		/* what the hook adds to a call, for estimates */
	__u64 clip_ns;		/* a timed run counts for at most this */
};

struct up_steer {
	__u32 process;
	__u32 reserved;
	__u64 call_ns;
	__u64 gain_ns;
	__u64 quiet_ns;		/* for this long it samples nothing, and asks only for reviews */
};

/*
 * Fragments
 *
 * Beside its own trace, a site may have fragments: traces that go on where
 * another has left. A point that has a link, a number other than zero, leads to
 * the site's fragment with that link and the point's address, if there is one.
 * With UP_LINK_TARGET the fragment must have the reported target too, and the
 * point counts its exits for each target apart.
 */
#define UP_LINK_TARGET		0x80000000

struct up_key {
	__u64 ip;
	__u64 target;		/* 0 without UP_LINK_TARGET */
	__u32 link;		/* 0, like the rest, for the site's own trace */
	__u32 reserved;
};

/*
 * Installs as UP_IOC_INSTALL does, in place of what has the same key, but answers
 * no question. A site that loses its trace loses its fragments.
 *
 * An image is verified code with its points. It lasts while a process has it.
 * With an image's number the request needs no code, points or links, and fails
 * with ENOKEY if that is gone, or belongs to another user. Whether it is a
 * translation of this process's code is for the supervisor to know.
 *
 * A trace of generated code names the pages of that code, each of which has been read
 * with UP_READ_GENERATED. It is refused with ESTALE if the mapping of one has changed
 * since, and dropped when that happens later. Any interrupt ends its run.
 */
struct up_fragment {
	struct up_install install;
	struct up_key key;
	__u64 links;		/* the address of a __u32 for each point */
	__u64 image;		/* in: 0, or one to share; out: the one installed */
	__u32 id;		/* the supervisor's name for it */
	__u32 ask_at;		/* ask UP_QUESTION_LINK at this many runs; 0 never */
	__u64 pages;		/* the address of a __u64 for each page of generated code */
	__u32 page_count;
	__u32 reserved;
};

struct up_unlink {
	__u32 process;
	__u32 reserved;
	__u64 site;
	struct up_key key;
};

/*
 * A kind of event: a fragment's runs have reached its ask_at, or doubled since.
 * They are looked at once in UP_LINK_STRIDE.
 */
#define UP_LINK_STRIDE		64
#define UP_QUESTION_LINK	0x100

/* What a read gives after UP_IOC_PACE. */
struct up_question {
	struct up_event event;
	__u32 fragment;		/* the id of the trace that event.point belongs to */
	__u32 linked;		/* for a link, the id of the fragment that it led to */
	__u32 hits;		/* how often the exit was taken, or that fragment ran */
	__u32 reserved;
};

/* All that a site has counted. */
struct up_site_census {
	__u64 site;
	__u64 native;		/* calls that returned to it while it had no trace */
	__u64 links;
	__u64 timed_runs;	/* the runs that its timed ones stand for */
	__u64 timed_ns;		/* and their time */
	struct up_counts counts;
	__u32 timed;
	__u32 nr;		/* of a recent call from user space */
};

struct up_census {
	__u32 process;
	__u32 count;		/* in: room at sites; out: how many were written */
	__u64 sites;		/* the address of an array of struct up_site_census */
	__u64 cpu_ns;		/* out: of its threads, since they first came through the hook */
};

/* How often a link has led to a fragment, and the id of a trace that it has lately come from. */
struct up_link_count {
	__u32 from, to;
	__u32 hits;
};

#define UP_MAX_LINK_COUNTS	256

/* Lists a site's fragments that have run this often, and UP_LINK_STRIDE times at the least. */
struct up_link_census {
	__u32 process;
	__u32 least_hits;
	__u64 site;
	__u64 links;		/* the address of UP_MAX_LINK_COUNTS of struct up_link_count */
	__u32 count;		/* out: how many were written */
	__u32 reserved;
};

/* A thread's time is added when it asks, wakes, ends a window or exits. */
struct up_times {
	__u64 cpu_ns;		/* of all threads, while they were followed */
	__u64 unhooked_ns;	/* the part of it in which they rested */
	__u64 rated_ns;		/* the part of that for which a rate of calls was known */
	__u64 unhooked_calls;	/* estimated from that rate */
	__u64 starts;		/* threads followed, and programs executed */
	__u64 wakes;
	__u64 sampled;		/* gaps between calls that were timed */
	__u64 entered;		/* as in struct up_totals */
	__u64 counted;		/* as in struct up_meter */
};

enum up_mode {
	UP_MODE_USUAL,
	UP_MODE_COUNT,		/* a resting thread stays hooked, only to count its calls */
	UP_MODE_NATIVE,		/* every thread does that; its traces are kept for later */
	UP_MODES,
};

/* Sets the mode, which a thread takes on when it next leaves the kernel. The rest are totals. */
struct up_meter {
	__u32 mode;
	__u32 threads;		/* out: those that the session follows now */
	__u64 cpu_ns;		/* out: of all threads up to now, while they were followed */
	__u64 entered;		/* out: these two as in struct up_totals */
	__u64 bypassed;
	__u64 counted;		/* out: the calls that were only counted, and are in neither */
};

/* Once, before UP_IOC_CONFIGURE. */
#define UP_IOC_PACE		_IOW(UP_IOC_MAGIC, 13, struct up_pace)
#define UP_IOC_STEER		_IOW(UP_IOC_MAGIC, 14, struct up_steer)
#define UP_IOC_FRAGMENT		_IOWR(UP_IOC_MAGIC, 15, struct up_fragment)
#define UP_IOC_CENSUS		_IOWR(UP_IOC_MAGIC, 16, struct up_census)
#define UP_IOC_TIMES		_IOR(UP_IOC_MAGIC, 17, struct up_times)
#define UP_IOC_LINKS		_IOWR(UP_IOC_MAGIC, 18, struct up_link_census)
#define UP_IOC_METER		_IOWR(UP_IOC_MAGIC, 19, struct up_meter)
/* Drops the fragment that has this site and key, if there is one. */
#define UP_IOC_UNLINK		_IOW(UP_IOC_MAGIC, 20, struct up_unlink)

#endif /* _UAPI_BYPASS_LEARNING_H */
