#!/usr/bin/python3 -B
"""Runs other projects' tests natively and accelerated in one guest, and compares the results."""

import argparse
import os
import re
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import transcript
from compare import Tally, judge
from suite import ROOT, Suite
from suites import fio, node, python, redis, selftests, stress_ng

SUITES: dict[str, Callable[[], Suite]] = {
    "stress-ng": stress_ng.prepare,
    "fio": fio.prepare,
    "python": python.prepare,
    "python-timed": python.prepare_timed,
    "selftests": selftests.prepare,
    "redis": redis.prepare,
    "node": node.prepare,
}
UNDERPASS = os.environ.get("UNDERPASS", ROOT / "target/release/underpass")
GUEST_SCRIPT = Path(__file__).resolve().with_name("guest.sh")
LOGS = ROOT / "target/outside"


def boot(suite: Suite, kernel: str, log: Path) -> int:
    # Page-table isolation makes emulation four times slower, and changes no result.
    command = [UNDERPASS, "vm", "--kernel", kernel, "--pti=off", "--timeout=7200"]
    command += [f"--with={path}" for path in [GUEST_SCRIPT, *suite.files]]
    command += [f"--cpus={suite.cpus}", *suite.vm_options, "--", GUEST_SCRIPT]
    for case in suite.cases:
        command += [case.name, case.command]
    with log.open("wb") as output:
        return subprocess.run(command, stdout=output, check=False).returncode


def run_suite(name: str, kernel: str, only: str) -> Tally:
    suite = SUITES[name]()
    suite.cases = [case for case in suite.cases if re.search(only, case.name)]
    log = LOGS / f"{name}-{kernel}.log"
    print(f"{name}: {len(suite.cases)} commands, logged in {log}", flush=True)
    status = boot(suite, kernel, log)
    tally = judge(suite.cases, transcript.parse(log.read_text(errors="replace")))
    if status != 0:
        tally.problems.append(f"the guest failed with status {status}")
    for test in tally.native_failures:
        print(f"  not compared, since it fails natively: {test}")
    for problem in tally.problems:
        print(f"  FAILED: {problem}")
    return tally


def print_table(tallies: dict[str, Tally]) -> None:
    row = "{:<12} {:>7} {:>7} {:>8} {:>14} {:>11} {:>11}".format
    print(row("\nsuite       ", "passed", "failed", "skipped", "fail natively", "calls", "bypassed"))
    for name, tally in tallies.items():
        tests = tally.passed, len(tally.problems), tally.skipped, len(tally.native_failures)
        print(row(name, *tests, f"{tally.syscalls:,}", f"{tally.bypassed:,}"))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite", action="append", choices=SUITES, help="default: all")
    parser.add_argument("--only", default="", metavar="REGEX", help="run the commands so named")
    parser.add_argument("--kernel", default="6.12", choices=["6.1", "6.12", "6.12-trixie", "latest"])
    args = parser.parse_args()

    LOGS.mkdir(parents=True, exist_ok=True)
    tallies = {name: run_suite(name, args.kernel, args.only) for name in args.suite or SUITES}
    print_table(tallies)
    passed = sum(tally.passed for tally in tallies.values())
    failed = sum(len(tally.problems) for tally in tallies.values())
    skipped = sum(tally.skipped + len(tally.native_failures) for tally in tallies.values())
    print(f"{passed} passed, {failed} failed, {skipped} skipped")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
