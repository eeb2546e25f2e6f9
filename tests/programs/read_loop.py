"""Reads a file in small pieces and prints a digest of it."""

import os
import sys


def digest(fd: int) -> int:
    total = 0
    while piece := os.read(fd, 16):
        total = (total * 31 + piece[0] + piece[-1]) % 1000003
    return total


print(digest(os.open(sys.argv[1], os.O_RDONLY)))
