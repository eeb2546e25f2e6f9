#!/usr/bin/env python3
"""A Redis client that checks every reply, on one connection.

usage: load.py steady    writes and reads until SIGTERM, then reads every key back
       load.py REQUESTS  makes so many requests, as fast as it can
"""

import signal
import socket
import sys
import time

PAUSE_SECONDS = 0.02
BURST = 20


class Redis:
    def __init__(self) -> None:
        self.stream = socket.create_connection(("127.0.0.1", 6379)).makefile("rwb")
        self.requests = 0

    def expect(self, request: str, reply: str) -> None:
        self.stream.write(f"{request}\r\n".encode())
        self.stream.flush()
        got = b"".join(self.stream.readline() for _ in range(reply.count("\n"))).decode()
        if got != reply:
            sys.exit(f"{request}: {got!r}, not {reply!r}")
        self.requests += 1

    def put(self, key: int) -> None:
        self.expect(f"SET key:{key} {key * 7919}", "+OK\r\n")

    def get(self, key: int) -> None:
        value = str(key * 7919)
        self.expect(f"GET key:{key}", f"${len(value)}\r\n{value}\r\n")


def steady(redis: Redis) -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    keys = 0
    while signal.SIGTERM not in signal.sigpending():
        started = time.monotonic()
        for _ in range(BURST):
            redis.put(keys)
            redis.get(keys // 2)
            keys += 1
        # It leaves most of the guest's time to DKMS.
        time.sleep(max(PAUSE_SECONDS, 4 * (time.monotonic() - started)))
    for key in range(keys):
        redis.get(key)
    print(f"{redis.requests} requests answered, and {keys} keys read back")


def main() -> None:
    redis = Redis()
    if sys.argv[1] == "steady":
        steady(redis)
    else:
        for key in range(int(sys.argv[1]) // 2):
            redis.put(key)
            redis.get(key)


if __name__ == "__main__":
    main()
