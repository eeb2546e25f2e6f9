"""CPython's regression tests for the modules that wrap system calls."""

from xml.etree import ElementTree

from suite import Case, Suite, Verdict, Verdicts

PYTHON = "/usr/bin/python3.11"

# Each module, with the classes that are left out for their cost under emulation. Most of them start
# an interpreter for each test, whose every path is then translated afresh.
MODULES: dict[str, list[str]] = {
    "os": ["ForkTests", "SpawnTests"],
    "io": ["Py*", "CMiscIOTest"],
    "signal": ["PendingSignalsTests", "PosixTests", "SiginterruptTest", "Wakeup*SignalTests"],
    "mmap": [],
    "select": [],
}

# These fail a thread that is late by a fraction of a second, and --eager holds a thread while its
# paths are translated. So their guest keeps time by its instructions, not by the emulator's pace.
TIMED_MODULES: dict[str, list[str]] = {
    "socket": ["*UDPLITE*", "*UDP6*", "*RFC3542*", "Unicode*"],
    "threading": ["AtexitTests", "ThreadJoinOnShutdown", "ThreadTests", "ThreadingExceptionTests"],
}


def parse_junit(output: str) -> Verdicts:
    start = output.rfind("<testsuites")
    if start < 0:
        return {}
    verdicts = {}
    for test in ElementTree.fromstring(output[start:]).iter("testcase"):
        tags = {child.tag for child in test}
        if tags & {"failure", "error"}:
            verdict = Verdict.FAILED
        else:
            verdict = Verdict.SKIPPED if "skipped" in tags else Verdict.PASSED
        verdicts[test.attrib.get("name", "set-up")] = verdict
    return verdicts


def case(module: str, left_out: list[str]) -> Case:
    ignore = "".join(f" --ignore '{pattern}'" for pattern in left_out)
    run = f"{PYTHON} -m test --verbose --junit-xml /tmp/case/results.xml{ignore} test_{module}"
    return Case(module, f"{run}; status=$?; cat results.xml; exit $status", parse_junit)


def suite(modules: dict[str, list[str]], vm_options: list[str]) -> Suite:
    return Suite(
        [case(module, left_out) for module, left_out in modules.items()],
        files=[PYTHON, "/usr/lib/python3.11", "/etc/protocols", "/etc/services"],
        vm_options=vm_options,
    )


def prepare() -> Suite:
    return suite(MODULES, [])


def prepare_timed() -> Suite:
    return suite(TIMED_MODULES, ["--icount"])
