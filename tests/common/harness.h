/*
 * What every test program uses.
 *
 * A program checks what it can know, and prints the rest for comparison with a native run. So it
 * prints nothing that depends on timing or on where it was loaded.
 */
#pragma once

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

/* Enough for a loop and its side paths to be translated, and then to dominate the report. */
#define ROUNDS 500
#define PAGE 4096L

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define STRING_(text) #text
#define STRING(text) STRING_(text)
#define UNUSED __attribute__((unused))
/* Keeps one copy of a function, so that all its callers share its sites and labels. */
#define ONE_COPY __attribute__((noipa))
#define INLINE static inline __attribute__((always_inline))

#define check(condition)                                                                   \
	do {                                                                               \
		if (!(condition)) {                                                        \
			fprintf(stderr, "%s:%d: failed: %s (errno %d)\n", __FILE_NAME__,   \
				__LINE__, #condition, errno);                              \
			fflush(stdout);                                                    \
			_exit(1);                                                          \
		}                                                                          \
	} while (0)

/* A system call with a site of its own, and no libc around it. */
INLINE long call(long number, long first, long second, long third)
{
	asm volatile("syscall"
		     : "+a"(number)
		     : "D"(first), "S"(second), "d"(third)
		     : "rcx", "r11", "memory");
	return number;
}

/* The harmless call that starts and ends paths, for assembly and for C. */
#define TICK "mov $" STRING(SYS_getppid) ", %%eax; syscall;"
#define TICK_CLOBBERS "rax", "rcx", "r11", "memory"

INLINE void tick(void)
{
	asm volatile(TICK ::: TICK_CLOBBERS);
}

/* Hides a value from the compiler, which could otherwise give a special round a path of its own. */
#define opaque(value)                             \
	({                                        \
		__auto_type hidden = (value);     \
		asm volatile("" : "+r"(hidden));  \
		hidden;                           \
	})

static inline uint64_t mix(uint64_t hash, uint64_t value)
{
	hash = (hash ^ value) * 0x9e3779b97f4a7c15;
	return hash ^ hash >> 29;
}

/* Turns an address within the executable into its offset, and leaves other values alone. */
static inline uint64_t relative(uint64_t value)
{
	extern const char __executable_start[], _end[];
	uint64_t start = (uint64_t)__executable_start;

	return value - start < (uint64_t)_end - start ? value - start : value;
}

static inline void *map_pages(long pages, int protection, int flags)
{
	void *start = mmap(NULL, pages * PAGE, protection, flags | MAP_ANONYMOUS, -1, 0);

	check(start != MAP_FAILED);
	return start;
}

static inline long now_ns(void)
{
	struct timespec time;

	check(clock_gettime(CLOCK_MONOTONIC, &time) == 0);
	return time.tv_sec * 1000000000 + time.tv_nsec;
}

static inline greg_t *registers(void *context)
{
	return ((ucontext_t *)context)->uc_mcontext.gregs;
}

static inline void handle(int number, void (*handler)(int, siginfo_t *, void *), int flags)
{
	struct sigaction action = { .sa_sigaction = handler, .sa_flags = SA_SIGINFO | flags };

	check(sigaction(number, &action, NULL) == 0);
}

/* Handles every kind of fault, on a stack of its own. */
static inline void handle_faults(void (*handler)(int, siginfo_t *, void *))
{
	static const int numbers[] = { SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP };
	stack_t stack = { .ss_sp = map_pages(16, PROT_READ | PROT_WRITE, MAP_PRIVATE),
			  .ss_size = 16 * PAGE };

	check(sigaltstack(&stack, NULL) == 0);
	for (size_t i = 0; i < COUNT(numbers); i++)
		handle(numbers[i], handler, SA_ONSTACK);
}

/* Starts an interval timer, or stops it if the interval is zero. */
static inline void every_ms(int timer, long ms)
{
	struct timeval interval = { .tv_usec = ms * 1000 };

	check(setitimer(timer, &(struct itimerval){ interval, interval }, NULL) == 0);
}

static inline pthread_t start_thread(void *(*function)(void *), void *argument)
{
	pthread_t thread;

	check(pthread_create(&thread, NULL, function, argument) == 0);
	return thread;
}

static inline void *join(pthread_t thread)
{
	void *result;

	check(pthread_join(thread, &result) == 0);
	return result;
}

static inline pid_t start_child(void)
{
	pid_t child;

	fflush(stdout);
	child = fork();
	check(child >= 0);
	return child;
}

static inline int wait_for(pid_t child)
{
	int status;

	check(waitpid(child, &status, 0) == child);
	return status;
}

/* Keeps the thread on one CPU. In a guest with fewer CPUs, the numbers wrap. */
static inline void pin(int cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu % sysconf(_SC_NPROCESSORS_ONLN), &set);
	check(sched_setaffinity(0, sizeof(set), &set) == 0);
}
