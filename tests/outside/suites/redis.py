"""Redis's own tests, from Debian's source package, against Debian's binaries."""

import re

from suite import Case, Suite, Verdict, Verdicts, debian_source

UNITS = ["type/incr", "keyspace", "protocol", "multi", "pubsub"]

VERDICTS = {
    "ok": Verdict.PASSED,
    "err": Verdict.FAILED,
    "skip": Verdict.SKIPPED,
    "ignore": Verdict.SKIPPED,
}


def parse(output: str) -> Verdicts:
    # A pass ends with its duration, and a failure with its file.
    line = r"^\[(ok|err|skip|ignore)\]: (.*?)(?: \(\d+ ms\)| in tests/\S+)?$"
    return {name: VERDICTS[word] for word, name in re.findall(line, output, re.MULTILINE)}


def prepare() -> Suite:
    tests = debian_source("redis") / "tests"
    # The runner expects a writable source tree in which Redis was built.
    runner = (
        f"cp -r '{tests}' . && mkdir src && ln -s /usr/bin/redis-* src && "
        "tclsh8.6 tests/test_helper.tcl --clients 1 --durable --tags -slow"
    )
    cases = [Case(unit, f"{runner} --single unit/{unit}", parse) for unit in UNITS]
    programs = ["/usr/bin/redis-server", "/usr/bin/redis-cli", "tclsh8.6", "ps"]
    return Suite(cases, files=[tests, *programs, "/usr/share/tcltk/tcl8.6"])
