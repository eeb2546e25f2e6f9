/*
 * An XDP program that counts, sums and drops the frames of one protocol, and
 * passes all others. It is assembled here so that no BPF compiler is needed.
 */
#ifndef XDP_H
#define XDP_H

#include <arpa/inet.h>
#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <stddef.h>
#include <sys/syscall.h>

#include "workload.h"

struct totals {
	uint64_t packets, sum;
};

static struct bpf_insn program[512];
static unsigned int program_length;

static void emit(int code, int to, int from, int offset, int immediate)
{
	program[program_length++] = (struct bpf_insn){ code, to, from, offset, immediate };
}

static void emit_return(int action)
{
	emit(BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_0, 0, 0, action);
	emit(BPF_JMP | BPF_EXIT, 0, 0, 0, 0);
}

static void assemble(int map, int protocol, int size, int summed)
{
	enum { CONTEXT = BPF_REG_1, DATA, END, VALUE, SUM, TOTALS };

	emit(BPF_LDX | BPF_MEM | BPF_W, DATA, CONTEXT, offsetof(struct xdp_md, data), 0);
	emit(BPF_LDX | BPF_MEM | BPF_W, END, CONTEXT, offsetof(struct xdp_md, data_end), 0);
	emit(BPF_ALU64 | BPF_MOV | BPF_X, VALUE, DATA, 0, 0);
	emit(BPF_ALU64 | BPF_ADD | BPF_K, VALUE, 0, 0, size);
	emit(BPF_JMP | BPF_JLE | BPF_X, VALUE, END, 2, 0);
	emit_return(XDP_PASS);
	emit(BPF_LDX | BPF_MEM | BPF_H, VALUE, DATA, offsetof(struct ethhdr, h_proto), 0);
	emit(BPF_JMP | BPF_JEQ | BPF_K, VALUE, 0, 2, htons(protocol));
	emit_return(XDP_PASS);

	emit(BPF_ALU64 | BPF_MOV | BPF_K, SUM, 0, 0, 0);
	for (int at = 0; at + 8 <= summed; at += 8) {
		emit(BPF_LDX | BPF_MEM | BPF_DW, VALUE, DATA, at, 0);
		emit(BPF_ALU64 | BPF_ADD | BPF_X, SUM, VALUE, 0, 0);
	}
	emit(BPF_LD | BPF_IMM | BPF_DW, TOTALS, BPF_PSEUDO_MAP_VALUE, 0, map);
	emit(0, 0, 0, 0, 0);
	emit(BPF_STX | BPF_ATOMIC | BPF_DW, TOTALS, SUM, offsetof(struct totals, sum), BPF_ADD);
	emit(BPF_ALU64 | BPF_MOV | BPF_K, VALUE, 0, 0, 1);
	emit(BPF_STX | BPF_ATOMIC | BPF_DW, TOTALS, VALUE, offsetof(struct totals, packets), BPF_ADD);
	emit_return(XDP_DROP);
}

/* Clears the attributes afterwards, because each command wants the others' fields zero. */
static int bpf(int command, union bpf_attr *attributes, const char *action)
{
	int result = syscall(SYS_bpf, command, attributes, sizeof(*attributes));

	if (result < 0)
		err(1, "cannot %s", action);
	memset(attributes, 0, sizeof(*attributes));
	return result;
}

/* Returns the map of the totals. The program is detached when this process ends. */
static int xdp_attach(int interface, int protocol, int size, int summed)
{
	static union bpf_attr attributes;
	int map, loaded;

	attributes.map_type = BPF_MAP_TYPE_ARRAY;
	attributes.key_size = sizeof(uint32_t);
	attributes.value_size = sizeof(struct totals);
	attributes.max_entries = 1;
	map = bpf(BPF_MAP_CREATE, &attributes, "create a BPF map");

	assemble(map, protocol, size, summed);
	attributes.prog_type = BPF_PROG_TYPE_XDP;
	attributes.insns = (uintptr_t)program;
	attributes.insn_cnt = program_length;
	attributes.license = (uintptr_t)"Dual MIT/GPL";
	loaded = bpf(BPF_PROG_LOAD, &attributes, "load the XDP program");

	attributes.link_create.prog_fd = loaded;
	attributes.link_create.target_ifindex = interface;
	attributes.link_create.attach_type = BPF_XDP;
	bpf(BPF_LINK_CREATE, &attributes, "attach the XDP program");
	return map;
}

static struct totals xdp_totals(int map)
{
	static union bpf_attr attributes;
	struct totals totals = { 0 };
	uint32_t key = 0;

	attributes.map_fd = map;
	attributes.key = (uintptr_t)&key;
	attributes.value = (uintptr_t)&totals;
	bpf(BPF_MAP_LOOKUP_ELEM, &attributes, "read the totals");
	return totals;
}

#endif
