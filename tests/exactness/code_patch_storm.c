/*
 * Hot code is patched between every two calls: by the thread that runs it, through a second
 * mapping, and by another thread. Every other patch brings the translated constant back, so the
 * traces stay in place, and each patch meets one.
 *
 * usage: code_patch_storm PATCHES_OF_EACH_KIND
 */
#include "code.h"

struct __attribute__((packed)) leaf {
	uint8_t move;
	int32_t constant;
	uint8_t ret;
};

/* Stores its argument into the operand of its very next instruction. */
struct __attribute__((packed)) self_patching {
	uint8_t store[6];
	struct leaf leaf;
};

static volatile long requested, done;
static volatile struct leaf *shared;
static long patches;

/* The first rounds warm the code up. */
static int constant_of(long round)
{
	return round * ((round > ROUNDS) & round);
}

static ONE_COPY void patch_next_instruction(void)
{
	struct self_patching *code = map_pages(1, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE);

	*code = (struct self_patching){ { 0x89, 0x3d, 1 }, { 0xb8, 0, 0xc3 } };
	for (long i = 1; i <= ROUNDS + patches; i++) {
		tick();
		check(((int (*)(int))code)(constant_of(i)) == constant_of(i));
	}
}

static ONE_COPY void patch_through_alias(void)
{
	int fd = memfd_create("code", 0);
	volatile struct leaf *alias;
	code_fn *code;

	check(ftruncate(fd, PAGE) == 0);
	code = mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_SHARED, fd, 0);
	alias = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	check(code != MAP_FAILED && alias != MAP_FAILED);
	*alias = (struct leaf){ 0xb8, 0, 0xc3 };
	for (long i = 1; i <= ROUNDS + patches; i++) {
		tick();
		alias->constant = constant_of(i);
		check(code() == constant_of(i));
	}
}

static void *patch_on_request(void *argument UNUSED)
{
	pin(1);
	for (long i = 1; i <= ROUNDS + patches; i++) {
		while (requested != i)
			asm volatile("pause");
		shared->constant = constant_of(i);
		done = i;
	}
	return NULL;
}

/* The patch comes while the trace is running, and no call lies between it and the code. */
static ONE_COPY void patch_from_thread(void)
{
	pthread_t patcher;

	shared = map_pages(1, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE);
	*shared = (struct leaf){ 0xb8, 0, 0xc3 };
	patcher = start_thread(patch_on_request, NULL);
	pin(0);
	for (long i = 1; i <= ROUNDS + patches; i++) {
		tick();
		requested = i;
		while (done != i)
			asm volatile("pause");
		check(((code_fn *)shared)() == constant_of(i));
	}
	join(patcher);
}

int main(int count, char **arguments)
{
	check(count == 2);
	patches = atol(arguments[1]);
	patch_next_instruction();
	patch_through_alias();
	patch_from_thread();
	puts("no stale code ran");
}
