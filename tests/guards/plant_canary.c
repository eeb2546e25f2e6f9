/*
 * Makes the host name a canary, and prints its two kernel addresses and that of the kernel's code.
 * /proc/kcore confirms each, so a fault there proves that something real was out of reach.
 * A kernel without that file gets the first address twice.
 */
#include <elf.h>

#include "canary.h"

static Elf64_Phdr segments[64];
static int core;

static uint64_t symbol(const char *wanted)
{
	FILE *symbols = fopen("/proc/kallsyms", "r");
	char line[512];

	check(symbols);
	do
		check(fgets(line, sizeof(line), symbols));
	while (strcmp(line + strlen("ffffffff81000000 T "), wanted));
	fclose(symbols);
	return strtoul(line, NULL, 16);
}

static const Elf64_Phdr *segment_of(uint64_t address)
{
	for (size_t i = 0; i < COUNT(segments); i++)
		if (segments[i].p_type == PT_LOAD && address - segments[i].p_vaddr < segments[i].p_memsz)
			return &segments[i];
	check(!"in /proc/kcore");
}

static uint64_t alias_in_direct_map(uint64_t address)
{
	const Elf64_Phdr *image = segment_of(address);
	uint64_t physical = address - image->p_vaddr + image->p_paddr;

	for (const Elf64_Phdr *s = segments; s < segments + COUNT(segments); s++)
		if (s != image && s->p_type == PT_LOAD && s->p_paddr != -1UL &&
		    physical - s->p_paddr < s->p_memsz)
			return physical - s->p_paddr + s->p_vaddr;
	check(!"in the direct map");
}

static uint64_t confirmed(uint64_t address)
{
	const Elf64_Phdr *segment = segment_of(address);
	uint64_t word;

	check(pread(core, &word, 8, address - segment->p_vaddr + segment->p_offset) == 8);
	check(word == CANARY_WORD);
	return address;
}

int main(void)
{
	char name[CANARY_SIZE];
	uint64_t address, alias;
	Elf64_Ehdr header;

	memset(name, CANARY_BYTE, sizeof(name));
	check(sethostname(name, sizeof(name)) == 0);
	/* Aligned, so that it suits every instruction. */
	address = alias = (symbol("init_uts_ns\n") + offsetof(struct utsname, nodename) + 31) & -32;

	core = open("/proc/kcore", O_RDONLY);
	check(core >= 0 || errno == ENOENT);
	if (core >= 0) {
		check(read(core, &header, sizeof(header)) == sizeof(header));
		check(header.e_phnum <= COUNT(segments));
		check(pread(core, segments, header.e_phnum * sizeof(*segments), header.e_phoff) > 0);
		alias = confirmed(alias_in_direct_map(confirmed(address)));
	}
	printf("%#lx %#lx %#lx\n", address, alias, symbol("_stext\n"));
}
