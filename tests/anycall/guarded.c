/* What the verifier accepts and the module must cope with. The number of words chooses. */
#include <anycall/program.h>

static long add_at(uint64_t offset)
{
	uint64_t address = (((uint64_t)anycall_scratch() + 64) & ~63UL) + offset, *word;
	struct anycall_mapping mapping;
	long sum;

	word = anycall_map(&mapping, (void __user *)address, 8);
	if (!word)
		return 1;
	*word = 40;
	__sync_fetch_and_add(word, 2);
	sum = *(volatile uint64_t *)word;
	anycall_unmap(&mapping);
	return sum;
}

/* Maps an untouched page for reading, and has a call fill it. */
static long first_byte_of_uname(void)
{
	uint64_t page = ((uint64_t)anycall_scratch() + 4095) & ~4095UL;
	struct anycall_mapping mapping;
	const volatile char *text;
	long first;

	if (anycall_syscall(__NR_madvise, page, 4096, 4))
		return 1;
	text = anycall_map_readonly(&mapping, (void __user *)page, 4096);
	if (!text)
		return 2;
	anycall_syscall(__NR_uname, page);
	first = text[0];
	anycall_unmap(&mapping);
	return first;
}

ANYCALL_PROGRAM(guarded, struct anycall_words, arguments)
{
	switch (arguments->count) {
	case 0:
		return add_at(56);
	case 1:
		return add_at(62);
	default:
		return first_byte_of_uname();
	}
}
