"""Judges a suite's accelerated runs by its native ones."""

from dataclasses import dataclass, field

from suite import Case, Verdict, Verdicts
from transcript import Run

# Below this, a pass says too little about translated code.
MINIMUM_BYPASSED = 10_000


@dataclass
class Tally:
    passed: int = 0
    skipped: int = 0
    syscalls: int = 0
    bypassed: int = 0
    # Tests that emulation alone fails. They say nothing about acceleration.
    native_failures: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


def verdicts(case: Case, run: Run) -> Verdicts:
    if found := case.parse and case.parse(run.output):
        return {f"{case.name}: {test}": verdict for test, verdict in found.items()}
    if run.status == case.skip_status:
        return {case.name: Verdict.SKIPPED}
    passed = run.status == 0 and not case.parse
    return {case.name: Verdict.PASSED if passed else Verdict.FAILED}


def add_case(tally: Tally, case: Case, native: Run, accelerated: Run) -> None:
    tally.syscalls += accelerated.syscalls
    tally.bypassed += accelerated.bypassed
    got = verdicts(case, accelerated)
    known_problems = len(tally.problems)
    for test, expected in verdicts(case, native).items():
        if expected is Verdict.SKIPPED:
            tally.skipped += 1
        elif expected is Verdict.FAILED:
            tally.native_failures.append(test)
        elif got.get(test) is Verdict.PASSED:
            tally.passed += 1
        else:
            outcome = got[test].value if test in got else "gave no result"
            tally.problems.append(f"{test} passed natively, but {outcome} accelerated")
    # A runner can crash after it has printed its last result.
    if native.status == 0 != accelerated.status and len(tally.problems) == known_problems:
        tally.problems.append(f"{case.name} exited with {accelerated.status} accelerated")


def judge(cases: list[Case], runs: dict[tuple[str, str], Run]) -> Tally:
    tally = Tally()
    for case in cases:
        native, accelerated = runs.get((case.name, "native")), runs.get((case.name, "accelerated"))
        if not (native and accelerated):
            tally.problems.append(f"the guest ended during {case.name}")
            break
        add_case(tally, case, native, accelerated)
    if tally.passed == 0:
        tally.problems.append("no test passed")
    if tally.bypassed < MINIMUM_BYPASSED:
        tally.problems.append(f"fewer than {MINIMUM_BYPASSED:,} calls were bypassed")
    return tally
