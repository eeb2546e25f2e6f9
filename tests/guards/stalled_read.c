/* A process that keeps a change to its page tables in progress cannot stall a read of its code. */
#include <sys/socket.h>

#include "session.h"

#define SWEEPERS 8
#define REGION (256L << 20)
#define HUGE_PAGE (2L << 20)
#define INSTALL_GUARD 102
/* A page of code lies here, between two regions. */
#define CODE_ADDRESS 0x200000000000L

static _Atomic int started;
static volatile bool is_calm;

/* A sweep is mostly preempted in its middle, so on one CPU several are always in progress. */
static void *sweep(void *region)
{
	for (long round = 0; !is_calm; round++) {
		check(madvise(region, REGION, MADV_DONTNEED) == 0);
		started += !round;
	}
	return NULL;
}

/* Its page tables stay when it is swept, and give each sweep some work. */
static char *map_region(long address)
{
	char *region = mmap((void *)address, REGION, PROT_READ,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);

	check(region != MAP_FAILED);
	madvise(region, REGION, MADV_NOHUGEPAGE);
	for (long offset = 0; offset < REGION; offset += HUGE_PAGE) {
		check(!*(volatile char *)(region + offset));
		/* The kernels that free an empty table have guard pages, which no sweep removes. */
		madvise(region + offset + PAGE, PAGE, INSTALL_GUARD);
	}
	return region;
}

/* Takes each step when its parent says so, and then says that it has. */
static int target(int parent)
{
	char *regions[] = { map_region(CODE_ADDRESS - REGION), map_region(CODE_ADDRESS + PAGE) };
	pthread_t sweepers[SWEEPERS];
	char byte;

	check(mmap((void *)CODE_ADDRESS, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED,
		   open("/proc/self/exe", O_RDONLY), 0) != MAP_FAILED);
	pin(0);
	for (int i = 0; i < ROUNDS; i++)
		tick();
	check(read(parent, &byte, 1) == 1);
	for (int i = 0; i < SWEEPERS; i++)
		sweepers[i] = start_thread(sweep, regions[i % 2]);
	while (started < SWEEPERS)
		usleep(10000);
	usleep(200000);
	check(write(parent, &byte, 1) == 1 && read(parent, &byte, 1) == 1);
	is_calm = true;
	for (int i = 0; i < SWEEPERS; i++)
		join(sweepers[i]);
	check(write(parent, &byte, 1) == 1 && read(parent, &byte, 1) == 0);
	return 0;
}

static void step(int child)
{
	char byte = 0;

	check(write(child, &byte, 1) == 1 && read(child, &byte, 1) == 1);
}

static char bytes[PAGE];

static int read_code(const struct session *session, uint64_t address)
{
	struct up_read request = { .process = session->hot.process,
				   .flags = UP_READ_CODE,
				   .address = address & -PAGE,
				   .buffer = (uint64_t)bytes };

	check(!refusal(session->fd, UP_IOC_READ, &request));
	return request.status;
}

int main(int argc, char **argv)
{
	struct up_config config = usual_config;
	struct session session;
	int ends[2];

	if (argc > 1)
		return target(STDIN_FILENO);
	check(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0);
	config.flags = 0;
	session.fd = open_device();
	check(!refusal(session.fd, UP_IOC_CONFIGURE, &config));
	session.subject = start_child();
	if (!session.subject) {
		check(!refusal(session.fd, UP_IOC_ENROL, NULL) && dup2(ends[1], STDIN_FILENO) == 0);
		check(execl("/proc/self/exe", argv[0], "target", NULL) == 0);
	}
	check(close(ends[1]) == 0);
	check(read(session.fd, &session.hot, sizeof(session.hot)) == sizeof(session.hot));
	check(read_code(&session, session.hot.site) == UP_PAGE_OK);

	/* The sweeps end only after these reads have, so one that waited for them would hang. */
	step(ends[0]);
	alarm(30);
	for (int i = 0; i < 100; i++)
		check(read_code(&session, CODE_ADDRESS) == UP_PAGE_ABSENT);
	alarm(0);

	step(ends[0]);
	for (int patience = 300; read_code(&session, CODE_ADDRESS) != UP_PAGE_OK; usleep(100000))
		check(patience--);
	check(!memcmp(bytes, "\177ELF", 4));
	check(close(ends[0]) == 0 && end_session(&session) == 0);
	puts("no read was stalled");
}
