"""Reads what guest.sh prints."""

import json
import re
from dataclasses import dataclass

FRAME = re.compile(
    r"^@@@ begin (?P<case>\S+) (?P<mode>\w+)\n(?P<output>.*?)"
    r"^@@@ end (?P<status>\d+) \d+ (?P<report>[^\n]*)$",
    re.MULTILINE | re.DOTALL,
)


@dataclass
class Run:
    output: str
    status: int
    syscalls: int
    bypassed: int


def parse(text: str) -> dict[tuple[str, str], Run]:
    """The runs that ended, by case and mode."""
    runs = {}
    for frame in FRAME.finditer(text):
        report = json.loads(frame["report"] or "{}")
        runs[frame["case"], frame["mode"]] = Run(
            frame["output"],
            int(frame["status"]),
            report.get("syscalls", 0),
            report.get("bypassed", 0),
        )
    return runs
