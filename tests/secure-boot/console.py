#!/usr/bin/env python3
"""Runs QEMU, whose standard streams are the guest's console, and copies that console to the output.

It fails as soon as the boot does. With --enrol, it answers MokManager as an operator would.
"""

import argparse
import os
import re
import select
import subprocess
import sys

DOWN, ENTER = "\x1b[B", "\r"
FAILURE = re.compile(rb"Access Denied|Security Violation|bad shim signature|grub> |Kernel panic")
# MokManager drops the keys that arrive while it draws.
QUIET_SECONDS = 0.5


def enrolment(password: str) -> list[tuple[str, str]]:
    """What each screen shows, and what to type there."""
    return [
        ("Press any key to perform MOK management", " "),
        ("Enroll MOK", DOWN + ENTER),
        ("View key 0", DOWN + ENTER),
        ("Enroll the key(s)?", DOWN + ENTER),
        ("Password", password + ENTER),
        ("Reboot", ENTER),
    ]


def converse(screen: int, keyboard: int, steps: list[tuple[str, str]]) -> None:
    shown = b""
    while True:
        if select.select([screen], [], [], QUIET_SECONDS)[0]:
            if not (output := os.read(screen, 65536)):
                break
            os.write(sys.stdout.fileno(), output)
            shown += output
            if failure := FAILURE.search(shown):
                sys.exit(f"The console says: {failure[0].decode()}")
        elif steps and steps[0][0].encode() in shown:
            os.write(keyboard, steps.pop(0)[1].encode())
            shown = b""
    if steps:
        sys.exit(f"The console never said: {steps[0][0]}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--enrol", metavar="PASSWORD")
    parser.add_argument("command", nargs="+")
    arguments = parser.parse_args()
    steps = enrolment(arguments.enrol) if arguments.enrol else []
    with subprocess.Popen(arguments.command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as qemu:
        assert qemu.stdin and qemu.stdout
        try:
            converse(qemu.stdout.fileno(), qemu.stdin.fileno(), steps)
            return qemu.wait()
        finally:
            qemu.terminate()


if __name__ == "__main__":
    sys.exit(main())
