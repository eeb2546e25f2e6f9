/* Prints how many bytes of the arena hold traces. */
#include <sys/ioctl.h>

#include "harness.h"
#include "underpass.h"

int main(void)
{
	int device = open("/dev/underpass", O_RDWR);
	struct up_info info;

	check(device >= 0 && ioctl(device, UP_IOC_INFO, &info) == 0);
	printf("%llu\n", info.arena_used);
}
