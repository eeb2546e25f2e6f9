/* A filter's listener sees a bypassed call as the program made it, and answers it. */
#include <sys/ioctl.h>

#include "filter.h"

static void *answer(void *listener)
{
	struct seccomp_notif request = { 0 };

	check(ioctl((long)listener, SECCOMP_IOCTL_NOTIF_RECV, &request) == 0);
	check(request.data.instruction_pointer == (uint64_t)after_marked_site);
	printf("call %d argument %#llx\n", request.data.nr, request.data.args[0]);
	check(ioctl((long)listener, SECCOMP_IOCTL_NOTIF_SEND,
		    &(struct seccomp_notif_resp){ .id = request.id, .val = 1L << 40 }) == 0);
	return NULL;
}

int main(void)
{
	long listener = filter_marked(SECCOMP_RET_USER_NOTIF, SECCOMP_FILTER_FLAG_NEW_LISTENER);
	pthread_t thread = start_thread(answer, (void *)listener);

	check(run_until_marked() == 1L << 40);
	join(thread);
}
