"""What an outside suite consists of."""

import enum
import os
import subprocess
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


class Verdict(enum.Enum):
    PASSED = "passed"
    FAILED = "failed"
    SKIPPED = "skipped"


Verdicts = dict[str, Verdict]


@dataclass
class Case:
    """A shell command that runs once natively and once accelerated, in an empty folder."""

    name: str
    command: str
    # Finds the tests in the command's output. Without it the command is one test, judged by its
    # exit status.
    parse: Callable[[str], Verdicts] | None = None
    # The exit status by which the command says that this machine cannot run it.
    skip_status: int | None = None


@dataclass
class Suite:
    cases: list[Case]
    # What `underpass vm --with` copies into the guest.
    files: list[str | Path]
    # On a busy host, two emulated CPUs waste most of their time waiting for each other.
    cpus: int = 1
    vm_options: list[str] = field(default_factory=list)


def debian_source(name: str) -> Path:
    """The folder in the cache that holds Debian's source of `name`."""
    script = ROOT / "scripts/debian-source.sh"
    return Path(os.fsdecode(subprocess.check_output([script, name])).removesuffix("\n"))
