/* Does whatever the driver asks. */
#include "probe.h"

#define UNUSED __attribute__((unused))

ANYCALL_INLINE long make(const struct call *call)
{
	return anycall_syscall(call->number, call->words[0], call->words[1], call->words[2],
			       call->words[3], call->words[4], call->words[5]);
}

ANYCALL_STEP(spin, uint32_t index UNUSED, struct probe *probe, void *fixed UNUSED)
{
	if (probe->action == SPIN_CALLING)
		make(&probe->call);
	return probe->action == AWAIT_SIGNAL && anycall_signal_pending();
}

ANYCALL_STEP(spin_on, uint32_t index UNUSED, struct probe *probe, void *fixed UNUSED)
{
	return anycall_loop(ANYCALL_MAX_STEPS, spin, probe, NULL) < ANYCALL_MAX_STEPS;
}

ANYCALL_STEP(add, uint32_t index UNUSED, long *sum, void *fixed UNUSED)
{
	++*sum;
	return 0;
}

ANYCALL_INLINE void call(struct probe *probe)
{
	probe->results[0] = make(&probe->call);
	probe->results[1] = anycall_signal_pending();
	probe->results[2] = anycall_syscall(__NR_getppid);
}

ANYCALL_INLINE void copy(struct probe *probe)
{
	char text[24];
	long word;

	probe->results[0] = anycall_copy_from_user(text, probe->memory, sizeof(text)) ? errno : 0;
	probe->results[1] = anycall_copy_from_user(&word, probe->memory, sizeof(word)) ? errno : 0;
	probe->results[2] = anycall_string_from_user(text, probe->memory, 8) < 0 ? errno : 0;
	probe->results[3] = anycall_string_length(probe->memory, 100) < 0 ? errno : 0;
	probe->results[4] = anycall_copy_to_user(probe->memory, &word, sizeof(word)) ? errno : 0;
	probe->results[5] = anycall_copy_to_user(probe->memory, "a literal of more than 32 bytes in all",
						 39) ? errno : 0;
}

ANYCALL_INLINE void map(struct probe *probe)
{
	struct anycall_mapping mapping;
	const char *readable;
	char *writable = anycall_map(&mapping, probe->memory, MAPPED_BYTES);

	probe->results[0] = writable ? 0 : errno;
	if (writable) {
		writable[MAPPED_BYTES - 1]++;
		anycall_unmap(&mapping);
	}
	readable = anycall_map_readonly(&mapping, probe->memory, MAPPED_BYTES);
	probe->results[1] = readable ? 0 : errno;
	if (readable) {
		probe->results[2] = readable[MAPPED_BYTES - 1];
		anycall_unmap(&mapping);
	}
}

ANYCALL_INLINE int hold_mapping(struct probe *probe)
{
	struct anycall_mapping mapping;
	volatile int *started = anycall_map(&mapping, probe->memory, MAPPED_BYTES);

	if (!started)
		return errno;
	*started = 1;
	if (probe->action == CALL_MAPPED)
		call(probe);
	else
		anycall_loop(ANYCALL_MAX_STEPS, spin_on, probe, NULL);
	anycall_unmap(&mapping);
	return 0;
}

ANYCALL_PROGRAM(probe_program, struct probe, probe)
{
	long sum = 0;

	switch (probe->action) {
	case CALL:
		call(probe);
		return 0;
	case CALL_TWO:
		probe->results[0] = make(&probe->call);
		probe->results[1] = make(&probe->second);
		return 0;
	case COPY:
		copy(probe);
		return 0;
	case MAP:
		map(probe);
		return 0;
	case COUNT_ON_STACK:
		anycall_loop(1000, add, &sum, NULL);
		if (sum > 100)
			probe->results[0] = getpid();
		return 0;
	default:
		return hold_mapping(probe);
	}
}
