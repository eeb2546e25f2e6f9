// SPDX-License-Identifier: GPL-2.0
/* The requests of bypass: copies each in and out, and hands it on. */
#include <linux/uaccess.h>

#include "link.h"

union request {
	struct up_info info;
	struct up_config config;
	struct up_read read;
	struct up_install install;
	struct up_decide decide;
	struct up_site_counts site;
	struct up_totals totals;
	struct up_cgroup cgroup;
	struct up_pace pace;
	struct up_steer steer;
	struct up_fragment fragment;
	struct up_census census;
	struct up_link_census links;
	struct up_times times;
	struct up_meter meter;
	struct up_unlink unlink;
	u32 process;
	s32 pidfd;
};

/* The requests whose first field names a process. */
static int process_request(struct up_session *session, unsigned int cmd, union request *request)
{
	struct up_process *process = up_process_find(session, request->process);
	int err;

	if (!process)
		return -ESRCH;
	switch (cmd) {
	case UP_IOC_READ:
		err = up_reader_read(process, &request->read);
		break;
	case UP_IOC_INSTALL:
		err = up_trace_answer(process, &request->install);
		break;
	case UP_IOC_FRAGMENT:
		err = up_trace_install(process, &request->fragment);
		break;
	case UP_IOC_UNLINK:
		err = up_trace_withdraw(process, &request->unlink);
		break;
	case UP_IOC_STEER:
		err = up_pace_steer(process, &request->steer);
		break;
	case UP_IOC_CENSUS:
		err = up_site_census(process, &request->census);
		break;
	case UP_IOC_LINKS:
		err = up_link_census(process, &request->links);
		break;
	case UP_IOC_DECIDE:
		err = up_site_decide(process, &request->decide);
		break;
	case UP_IOC_SITE:
		err = up_site_report(process, &request->site);
		break;
	default:
		err = up_process_forget(process);
	}
	up_process_put(process);
	return err;
}

static int dispatch(struct up_session *session, unsigned int cmd, union request *request)
{
	switch (cmd) {
	case UP_IOC_INFO:
		request->info.version = UP_ABI_VERSION;
		request->info.off = up_session_is_off();
		up_arena_describe(&request->info);
		return 0;
	case UP_IOC_CONFIGURE:
		return up_session_configure(session, &request->config);
	case UP_IOC_PACE:
		return up_session_pace(session, &request->pace);
	case UP_IOC_TIMES:
		up_pace_times(session, &request->times);
		return 0;
	case UP_IOC_METER:
		return up_meter_read(session, &request->meter);
	case UP_IOC_ENROL:
		return up_thread_enrol(session);
	case UP_IOC_ATTACH:
		return up_attach_process(session, request->pidfd);
	case UP_IOC_WATCH:
		return up_cgroup_watch(session, &request->cgroup);
	case UP_IOC_OFF:
	case UP_IOC_ON:
		up_session_switch(cmd == UP_IOC_ON);
		return 0;
	case UP_IOC_TOTALS:
		up_session_total(session, &request->totals);
		return 0;
	case UP_IOC_READ:
	case UP_IOC_INSTALL:
	case UP_IOC_DECIDE:
	case UP_IOC_SITE:
	case UP_IOC_FRAGMENT:
	case UP_IOC_UNLINK:
	case UP_IOC_STEER:
	case UP_IOC_CENSUS:
	case UP_IOC_LINKS:
	case UP_IOC_FORGET:
		return process_request(session, cmd, request);
	default:
		return -ENOTTY;
	}
}

/* Two requests have had a field added at their end. An older program's leaves it zero. */
static unsigned int current_form(unsigned int cmd)
{
	unsigned int grown = cmd + (sizeof(u64) << _IOC_SIZESHIFT);

	return grown == UP_IOC_FRAGMENT || grown == UP_IOC_TIMES ? grown : cmd;
}

long up_bypass_control(struct up_session *session, unsigned int cmd, void __user *user)
{
	size_t size = _IOC_SIZE(cmd);
	union request request;
	int err;

	if (_IOC_TYPE(cmd) != UP_IOC_MAGIC || size > sizeof(request))
		return -ENOTTY;
	cmd = current_form(cmd);
	memset(&request, 0, sizeof(request));
	if ((cmd & IOC_IN) && copy_from_user(&request, user, size))
		return -EFAULT;
	err = dispatch(session, cmd, &request);
	/* A refused trace comes back too, for its reason. */
	if ((cmd & IOC_OUT) && (!err || cmd == UP_IOC_INSTALL || cmd == UP_IOC_FRAGMENT) &&
	    copy_to_user(user, &request, size))
		return -EFAULT;
	return err;
}
