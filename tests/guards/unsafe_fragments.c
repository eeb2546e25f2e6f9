/* Fragments are verified as traces are, their requests are checked, and no cycle of links is endless. */
#include "session.h"

static struct session session;

static struct up_fragment request_for(struct code code, const struct up_point *point,
				      const uint32_t *link, uint32_t key_link)
{
	return (struct up_fragment){
		.install = install_request(&session, code, point),
		.key = { .ip = key_link ? session.hot.site : 0, .link = key_link },
		.links = (uint64_t)link,
	};
}

static int refused(struct up_fragment request)
{
	return refusal(session.fd, UP_IOC_FRAGMENT, &request);
}

static void check_fragments(const struct up_fragment *good)
{
	struct up_point unlinkable = point_at_site(&session);
	struct code unmasked = CODE("mov (%%rax), %%rcx;" LEAVE);
	struct up_fragment bad = *good;

	bad.install = install_request(&session, unmasked, (void *)good->install.points);
	check(refused(bad) == EINVAL);
	bad = *good, bad.install.points = (uint64_t)&unlinkable;
	check(refused(bad) == EINVAL);
	bad = *good, bad.key.target = 1;
	check(refused(bad) == EINVAL);
	bad = *good, bad.key.link = 0;
	check(refused(bad) == EINVAL);
	bad = *good, bad.reserved = 1;
	check(refused(bad) == EINVAL);
	bad = *good, bad.links = 8;
	check(refused(bad) == EFAULT);
	bad = *good, bad.image = 12345;
	check(refused(bad) == ENOKEY);
	bad = *good, bad.install.generation++;
	check(refused(bad) == ESTALE);
}

static void check_pacing(void)
{
	struct up_steer steer = { .process = session.hot.process, .quiet_ns = UP_MAX_PACE_NS };
	struct up_census census = { .process = session.hot.process, .count = 1, .sites = 8 };
	struct up_link_census links = { .process = session.hot.process };
	struct up_pace pace = { .call_ns = UP_MAX_PACE_NS };
	struct up_site_census rows[2] = { 0 };
	struct up_event event;
	int fresh = open_device();

	check(refusal(session.fd, UP_IOC_STEER, &steer) == EINVAL);
	check(refusal(session.fd, UP_IOC_CENSUS, &census) == EFAULT);
	census.sites = (uint64_t)rows;
	check(!refusal(session.fd, UP_IOC_CENSUS, &census));
	check(census.count == 1 && rows[0].site && !rows[1].site);

	check(refusal(session.fd, UP_IOC_LINKS, &links) == ENOENT);
	links.site = session.hot.site;
	check(!refusal(session.fd, UP_IOC_LINKS, &links) && !links.count);
	links.reserved = 1;
	check(refusal(session.fd, UP_IOC_LINKS, &links) == EINVAL);

	check(refusal(fresh, UP_IOC_PACE, &pace) == EINVAL);
	pace.call_ns = 0;
	check(refusal(session.fd, UP_IOC_PACE, &pace) == EBUSY);
	check(!refusal(fresh, UP_IOC_PACE, &pace));
	check(read(fresh, &event, sizeof(event)) < 0 && errno == EINVAL);
	check(close(fresh) == 0);
}

int main(void)
{
	struct up_fragment fragment, own;
	struct up_decide answer;
	struct up_point point;
	uint32_t link = 1;
	uint64_t used;
	int idle = open_device();

	start_session(&session, "300");
	point = (struct up_point){ .ip = session.hot.site, .kind = UP_EXIT_UNKNOWN_TARGET };
	fragment = request_for(CODE(LEAVE), &point, &link, link);
	check_fragments(&fragment);
	check_pacing();

	/* The site's trace shares the image of a fragment that links to itself. */
	check(!refusal(session.fd, UP_IOC_FRAGMENT, &fragment));
	own = request_for((struct code){ 0 }, NULL, NULL, 0);
	own.image = fragment.image;
	used = arena_used(idle);
	check(!refused(own) && arena_used(idle) <= used);
	answer = (struct up_decide){ .process = session.hot.process, .site = session.hot.site };
	check(!refusal(session.fd, UP_IOC_DECIDE, &answer));

	check(wait_for(session.subject) == 0);
	check(totals_of(&session).counts.exits[UP_EXIT_BUDGET] >= 100);
	check(close(session.fd) == 0);
	await_empty_arena(idle);
}
