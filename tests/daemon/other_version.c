/* Preloaded, it makes the module seem to be of the next version. */
#include <sys/syscall.h>
#include <underpass.h>
#include <unistd.h>

int ioctl(int fd, unsigned long request, void *argument)
{
	int result = syscall(SYS_ioctl, fd, request, argument);

	if (!result && request == UP_IOC_INFO)
		((struct up_info *)argument)->version++;
	return result;
}
