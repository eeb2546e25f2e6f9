/* A session's descriptor is of no use to a process that has given up root. */
#include "session.h"

int main(void)
{
	struct up_install install;
	struct session session;
	struct up_point point;
	pid_t child;

	start_session(&session, "1000");
	point = point_at_site(&session);
	install = install_request(&session, CODE("mov $1, %%edx;" LEAVE), &point);
	child = start_child();
	if (!child) {
		check(setuid(65534) == 0);
		check(refusal(session.fd, UP_IOC_INSTALL, &install) == EPERM);
		check(refusal(session.fd, UP_IOC_ENROL, NULL) == EPERM);
		check(refusal(session.fd, UP_IOC_TOTALS, &(struct up_totals){ 0 }) == EPERM);
		check(read(session.fd, &session.hot, sizeof(session.hot)) == -1 && errno == EPERM);
		_exit(0);
	}
	check(wait_for(child) == 0);
	check(end_session(&session) == 0);
}
