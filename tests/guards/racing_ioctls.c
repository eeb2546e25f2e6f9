/*
 * Threads install, withdraw, read and forget at once, while the subject runs their traces and then
 * dies. One keeps turning the code that is being installed into code that the verifier refuses.
 */
#include "session.h"

#define SESSIONS 4
#define INSTALLS 60

static struct session session;
static volatile bool ending;
static _Atomic long installed, refused;
static volatile uint8_t code[16];
static struct code safe;

static void *install(void *argument UNUSED)
{
	struct up_point point = point_at_site(&session);
	const uint8_t *start = (const uint8_t *)code;

	while (!ending) {
		struct code racing = { start, start + (safe.end - safe.start) };
		struct up_install request = install_request(&session, racing, &point);
		int error = refusal(session.fd, UP_IOC_INSTALL, &request);

		installed += !error;
		refused += error == EINVAL;
	}
	return NULL;
}

/* Switches the move's source between %rsi and %rsp. The subject would notice the latter. */
static void *corrupt(void *argument UNUSED)
{
	while (!ending)
		for (int i = 0; i < 1000; i++)
			code[4] = i % 2 ? 0xf2 : 0xe2;
	return NULL;
}

static void *meddle(void *argument UNUSED)
{
	static char page[UP_PAGE_SIZE];
	uint32_t process = session.hot.process;
	uint64_t site = session.hot.site;

	while (!ending) {
		ioctl(session.fd, UP_IOC_DECIDE, &(struct up_decide){ process, UP_DECIDE_DROP, site, 0, 0 });
		ioctl(session.fd, UP_IOC_READ,
		      &(struct up_read){ process, UP_READ_CODE, site & -PAGE, (uint64_t)page, 0, 0 });
		ioctl(session.fd, UP_IOC_SITE, &(struct up_site_counts){ .process = process, .site = site });
		ioctl(session.fd, UP_IOC_FORGET, &process);
		while (read(session.fd, &(struct up_event){ 0 }, sizeof(struct up_event)) > 0)
			;
		usleep(1000);
	}
	return NULL;
}

static uint64_t runs(void)
{
	return totals_of(&session).counts.exits[UP_EXIT_UNSUPPORTED];
}

static void race(void)
{
	void *(*const jobs[])(void *) = { install, install, corrupt, meddle, meddle };
	pthread_t threads[COUNT(jobs)];

	start_session(&session, "-1");
	check(fcntl(session.fd, F_SETFL, O_NONBLOCK) == 0);
	ending = false;
	installed = refused = 0;
	for (size_t i = 0; i < COUNT(jobs); i++)
		threads[i] = start_thread(jobs[i], NULL);
	while (installed < INSTALLS || refused < INSTALLS || runs() < ROUNDS) {
		check(waitpid(session.subject, NULL, WNOHANG) == 0);
		usleep(10000);
	}
	check(kill(session.subject, SIGKILL) == 0 && wait_for(session.subject) == SIGKILL);
	usleep(50000);
	ending = true;
	for (size_t i = 0; i < COUNT(jobs); i++)
		join(threads[i]);
	check(close(session.fd) == 0);
}

int main(void)
{
	int fd = open_device();

	safe = CODE("xor %%esi, %%esi; mov %%rsi, %%rdx;" LEAVE);
	memcpy((void *)code, safe.start, safe.end - safe.start);
	for (int i = 0; i < SESSIONS; i++)
		race();
	await_empty_arena(fd);
	puts("nothing leaked");
}
