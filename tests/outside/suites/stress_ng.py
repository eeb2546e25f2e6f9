"""stress-ng, with the stressors that check their own results and make many system calls."""

from suite import Case, Suite

# A count of operations, unlike a duration, does the same work on a busy host.
OPERATIONS = {
    "clock": 100, "context": 300, "epoll": 300, "eventfd": 500, "fcntl": 100, "fork": 20,
    "fp-error": 1000, "futex": 300, "hdd": 500, "itimer": 100, "kill": 500, "mq": 1000,
    "pipe": 2000, "poll": 100, "pthread": 50, "ptrace": 200, "seccomp": 10, "seek": 1000,
    "sigfpe": 500, "sigsegv": 500, "sockpair": 1000, "userfaultfd": 300, "usersyscall": 300,
    "zero": 1000,
}  # fmt: skip


def prepare() -> Suite:
    cases = [
        Case(name, f"stress-ng --verify --seed 1 --{name} 1 --{name}-ops {count}")
        for name, count in OPERATIONS.items()
    ]
    return Suite(cases, files=["stress-ng"])
