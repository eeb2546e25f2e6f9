"""Reads a file in blocks of 64 bytes. The arguments and the output are those of workload.h."""

import os
import sys
import time


def main(path: str, *counts: str) -> None:
    file = os.open(path, os.O_RDONLY)
    for count in counts:
        cpu, elapsed = time.process_time_ns(), time.monotonic_ns()
        for _ in range(int(count)):
            if not os.read(file, 64):
                os.lseek(file, 0, os.SEEK_SET)
        elapsed, cpu = time.monotonic_ns() - elapsed, time.process_time_ns() - cpu
    print(elapsed, cpu)


main(*sys.argv[1:])
