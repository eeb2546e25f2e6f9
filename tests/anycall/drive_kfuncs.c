/*
 * Calls each of the module's functions with each kind of argument that the verifier accepts, on
 * random values, and compares with a model. Prints what became of each kind.
 *
 * usage: drive_kfuncs FOLDER SEED
 */
#include "driver.h"
#include "kfuncs.h"

#define TRIALS 600
#define PAGE 4096L
/* The user's memory is writable, then read-only, then absent. */
#define WRITABLE (2 * PAGE)
#define READABLE (3 * PAGE)
#define NOT_CALLED 12345
#define PICK(...) ((uint64_t[]){ __VA_ARGS__ }[below(COUNT(((uint64_t[]){ __VA_ARGS__ })))])

static uint8_t *memory, *mapped, before[READABLE];

static uint64_t below(uint64_t limit)
{
	return random() % limit;
}

/* Now and then with a zero, which ends a string. */
static void scramble(uint8_t *bytes, size_t size)
{
	while (size--)
		bytes[size] = below(40) ? 1 + below(255) : 0;
}

static uint64_t any_address(void)
{
	uint64_t start = (uint64_t)memory, near = below(BUFFER_SIZE);

	return PICK(start + below(READABLE), start + below(READABLE), start + PAGE - near,
		    start + WRITABLE - near, start + READABLE - near, start + READABLE + near, near,
		    -near, (1UL << 47) - near, 1UL << 63, 0xffffffff81000000 + near);
}

/* How many bytes from `address` on lie within the first `extent` of the memory. */
static uint64_t room(uint64_t address, uint64_t extent)
{
	uint64_t offset = address - (uint64_t)memory;

	return offset < extent ? extent - offset : 0;
}

/* The string's length, or `limit` if it is no shorter, or -EFAULT. */
static long length_at(uint64_t address, uint64_t limit)
{
	uint64_t readable = room(address, READABLE), length = 0;

	while (length < limit && length < readable && ((char *)address)[length])
		length++;
	return length == readable && length < limit ? -EFAULT : (long)length;
}

static struct trial make(struct trial trial)
{
	int result;

	equal(anycall_run(program, &trial, sizeof(trial), &result), 0);
	return trial;
}

/* A copy that fails may stop anywhere, and leaves the rest alone, or with `zeroes` clears it. */
static void allow_partial(uint8_t *expected, const uint8_t *found, const uint8_t *source,
			  uint64_t available, uint64_t size, bool zeroes)
{
	for (uint64_t i = 0; i < size; i++) {
		if (i < available && found[i] == source[i])
			expected[i] = source[i];
		else if (zeroes)
			expected[i] = 0;
	}
}

/* Brings the trial's bytes and `before` to what they have to be, and returns the result. */
static long model(struct trial *trial, const struct trial *done)
{
	uint8_t *buffer = trial->bytes + trial->offset, *user = (uint8_t *)trial->address;
	uint64_t size = trial->size, readable = room(trial->address, READABLE);
	uint64_t writable = room(trial->address, WRITABLE);
	long length;

	switch (trial->kfunc) {
	case COPY_IN:
		if (trial->is_null)
			return size ? -EFAULT : 0;
		allow_partial(buffer, size <= readable ? user : done->bytes + trial->offset, user,
			      readable, size, true);
		return size <= readable ? 0 : -EFAULT;
	case COPY_OUT:
		if (trial->is_null)
			return size ? -EFAULT : 0;
		if (writable)
			allow_partial(before + (user - memory), size <= writable ? buffer : user, buffer,
				      writable, size, false);
		return size <= writable ? 0 : -EFAULT;
	case STRING_IN:
		if (trial->is_null)
			return -EFAULT;
		length = length_at(trial->address, size);
		memset(buffer, 0, size);
		if (length == (long)size)
			return -ENAMETOOLONG;
		if (length > 0)
			memcpy(buffer, user, length);
		return length;
	case SYSCALL6:
		return size != 6 * sizeof(long) ? -EINVAL : trial->is_null ? -EFAULT : getppid();
	default:
		return NOT_CALLED;
	}
}

static void try_buffer(enum kind kind)
{
	bool is_unchecked = kind >= UNCHECKED_ELEMENT && kind <= UNCHECKED_MAPPED;
	bool is_small = kind == ERRNO || kind == UNCHECKED_ERRNO;
	bool moves = !is_unchecked && !is_small && kind != CONTEXT;
	struct trial done, trial = {
		.kfunc = below(BUFFER_KFUNCS),
		.offset = moves ? below(MAX_OFFSET + 1) : 0,
		.size = PICK(0, 4, 8, 48, below(BUFFER_SIZE - MAX_OFFSET + 1), below(16)),
		.address = any_address(),
		.number = __NR_getppid,
		.mapped = (uint64_t)mapped + PICK(0, below(PAGE), PAGE - below(BUFFER_SIZE)),
		.is_null = kind == NO_BUFFER || (is_unchecked && below(2)),
		.results = { NOT_CALLED },
	};

	trial.size %= kind == NO_BUFFER ? 1 : is_small ? sizeof(int) + 1 : BUFFER_SIZE;
	scramble(trial.bytes, BUFFER_SIZE);
	done = make(trial);
	equal(done.results[0], model(&trial, &done));
	check(!memcmp(done.bytes, trial.bytes, BUFFER_SIZE) && !memcmp(memory, before, READABLE));
}

static void try_scalars(void)
{
	struct trial done, trial = {
		.size = PICK(0, 1, below(100), INT32_MAX, 1UL << 31, 1UL << 32, -1UL),
		.address = any_address(),
		.number = PICK(__NR_getppid, __NR_getppid | 1UL << 32, __NR_getppid | 1 << 30,
			       1000 + below(1000), -1UL, 1UL << 63),
	};

	done = make(trial);
	equal(done.results[0], length_at(trial.address, trial.size));
	equal(done.results[1], trial.number == __NR_getppid ? getppid() : -ENOSYS);
	check(!done.results[2] && done.results[3]);
}

static void try_handle(void)
{
	struct trial done, trial = {
		.size = PICK(0, 1, below(PAGE), LARGE_VIEW - 1, LARGE_VIEW, below(READABLE), 1UL << 32,
			     (1UL << 32) + 1, -1UL),
		.address = any_address(),
		.number = PICK(0, 0, 1, 1UL << 32),
	};
	const uint8_t *user = (uint8_t *)trial.address;

	done = make(trial);
	if (!trial.size || trial.size >> 32) {
		equal(done.results[0], -1000 - EINVAL);
	} else if (trial.size > room(trial.address, trial.number ? WRITABLE : READABLE)) {
		equal(done.results[0], -1000 - EFAULT);
	} else {
		equal(done.results[0], user[0]);
		equal(done.results[1], trial.number ? user[0] : -1);
		equal(done.results[2], trial.size >= LARGE_VIEW ? user[LARGE_VIEW - 1] : -1);
		equal(done.results[3], -1);
	}
}

/* The byte that it may read is not one that an earlier run has left on the kernel's stack. */
static void try_size_zero(void)
{
	uint8_t bytes[16];
	int result;

	memset(bytes, 1 + below(255), sizeof(bytes));
	check(anycall_run(program, bytes, sizeof(bytes), &result) && errno == EMSGSIZE);
	equal(anycall_run(program, bytes, 0, &result), 0);
	equal(result, 0);
}

static void try_kind(enum kind kind)
{
	long pinned = pinned_pages();

	for (int i = 0; i < TRIALS && kind <= SIZE_ZERO; i++) {
		if (kind <= NO_BUFFER)
			try_buffer(kind);
		else if (kind == SCALARS)
			try_scalars();
		else if (kind == HANDLE)
			try_handle();
		else
			try_size_zero();
	}
	equal(pinned_pages(), pinned);
}

int main(int argc, char **argv)
{
#define NAME(kind) #kind,
	static const char *const names[] = { KINDS(NAME) };
	char path[4096];

	check(argc == 3);
	srandom(atoi(argv[2]));
	mapped = mmap(NULL, 2 * PAGE + READABLE + PAGE, PROT_READ | PROT_WRITE,
		      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	check(mapped != MAP_FAILED);
	memory = mapped + 2 * PAGE;
	scramble(memory, READABLE);
	memcpy(before, memory, READABLE);
	check(!mprotect(memory + WRITABLE, PAGE, PROT_READ));
	check(!mprotect(memory + READABLE, PAGE, PROT_NONE));

	for (size_t kind = 0; kind < COUNT(names); kind++) {
		snprintf(path, sizeof(path), "%s/kfuncs-%s.bpf.o", argv[1], names[kind]);
		program = anycall_load_file("kfuncs", path);
		if (!program) {
			equal(errno, ENOEXEC);
			printf("%s was refused: %s\n", names[kind], anycall_error());
			continue;
		}
		printf("%s", names[kind]);
		fflush(stdout);
		try_kind(kind);
		anycall_close(program);
		puts(" passed");
	}
}
