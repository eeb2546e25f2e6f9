#!/usr/bin/env python3
"""Writes the manual's tables of figures, and the README's chart, from `underpass bench --json`.

A table lies between `<!-- KIND EXPERIMENT... -->` and `<!-- end -->`. The runs must be counted ones,
with page-table isolation either on or off. Each further run adds a column of gains to the cases that it has.
Times on the real CPU come from the last run that has them, which can so be made on an idle machine.

usage: figures.py WHOLE.json [FURTHER.json]...
"""

import json
import re
import sys
from collections.abc import Callable
from html import escape
from pathlib import Path
from typing import Any

Row = dict[str, Any]
Table = list[list[str]]

DOCS = Path(__file__).resolve().parents[1] / "docs"
# The label of each bar, with its experiment, series and point.
CHARTED = [
    ("shell loop", "commands", "cold", "shell loop"),
    ("Java, small reads", "runtimes", "cold", "Java"),
    ("cp -r", "commands", "cold", "cp -r"),
    ("Node, small reads", "runtimes", "cold", "Node"),
    ("rsync", "commands", "cold", "rsync"),
    ("nginx", "nginx", "1 worker", "1 KiB"),
    ("memcached", "memcached", "get", "64 B"),
    ("Redis", "redis", "GET", "1 B"),
    ("PostgreSQL", "postgresql", "SELECT", "64 B"),
    ("Go's HTTP server", "go-http", "GET", "1 KiB"),
]


def percent(value: float) -> str:
    return f"{value:+z.1f}%".replace("-", "−")


def gain(row: Row) -> str:
    return percent(row["modelled_gain_percent"])


def key(row: Row) -> tuple[str, str, str]:
    return row["experiment"], row["series"], row["point"]


def share(row: Row) -> str:
    return f"{row['bypassed'] / max(row['calls'], 1):.0%}"


def per_operation(rows: list[Row]) -> Table:
    further = list(dict.fromkeys(run for row in rows for run in row["further"]))
    table = [["case", "bypassed", "native", "accelerated", "learning, millions", "gain", *further]]
    for row in rows:
        if row.get("modelled_gain_percent") is not None:
            name = f"`{row['experiment']}` {row['series']}, {row['point']}"
            counts = [f"{row[f'{side}_instructions']:,.0f}" for side in ("native", "accelerated")]
            gains = [gain(row), *(row["further"].get(run, "") for run in further)]
            table.append([name, share(row), *counts, f"{row['supervisor_ns'] / 1e6:.0f}", *gains])
    return table


def sweep(rows: list[Row]) -> Table:
    """The counts of the series that are not accelerated, at each point."""
    rows = [row for row in rows if row["accelerated_instructions"] is None]
    counts = {(row["series"], row["point"]): f"{row['native_instructions']:,.0f}" for row in rows}
    series, points = (list(dict.fromkeys(part)) for part in zip(*counts))
    body = ([name, *(counts.get((name, point), "") for point in points)] for name in series)
    return [[f"`{rows[0]['experiment']}`", *points], *body]


def slowdown(rows: list[Row]) -> Table:
    table = [["program", "paths", "translated", "naive", "unmasked", "ms to translate and verify 1,000 instructions"]]
    for row in rows:
        ratios = [f"{row[kind]:.2f}×" for kind in ("translated", "naive", "unmasked")]
        table.append([row["point"], str(row["paths"]), *ratios, f"{row['translate_ms_per_1000']:.2f}"])
    return table


def beside_plain(rows: list[Row]) -> Table:
    """The count of each way of doing the same work, with its gain over plain calls."""
    named, ways = {key(row): row for row in rows}, ["anycall", "io_uring"]
    table = [["case", "plain", *ways, "bypass on plain"]]
    for plain in (row for row in rows if row["series"] == "plain"):
        cells = [f"`{plain['experiment']}` {plain['point']}", f"{plain['native_instructions']:,.0f}"]
        for row in (named.get((plain["experiment"], way, plain["point"])) for way in ways):
            ratio = plain["modelled_native_cycles"] / row["modelled_native_cycles"] if row else 0
            cells.append(f"{row['native_instructions']:,.0f} ({percent(100 * ratio - 100)})" if row else "")
        table.append([*cells, f"{plain['accelerated_instructions']:,.0f} ({gain(plain)})"])
    return table


def whole(rows: list[Row]) -> Table:
    runs = list(dict.fromkeys(row["series"] for row in rows))
    table = [["command", "million instructions, native", "calls", "bypassed, cold", *runs]]
    for first in (row for row in rows if row["series"] == runs[0]):
        millions = first["native_instructions"] * first["operations"] / 1e6
        gains = [gain(row) for row in rows if row["point"] == first["point"]]
        table.append([first["point"], f"{millions:,.0f}", f"{first['calls']:,}", share(first), *gains])
    return table


KINDS: dict[str, Callable[[list[Row]], Table]] = {
    "operations": per_operation,
    "plain": beside_plain,
    "slowdown": slowdown,
    "sweep": sweep,
    "whole": whole,
}


def markdown(table: Table) -> str:
    header, *body = (f"| {' | '.join(cells)} |" for cells in table)
    return "\n".join([header, "|---|" + "--:|" * (len(table[0]) - 1), *body])


def chart(rows: list[Row]) -> str:
    named = {key(row): row for row in rows}
    bars = [(label, named[experiment, series, point]) for label, experiment, series, point in CHARTED]
    bars.sort(key=lambda bar: -float(bar[1]["modelled_gain_percent"]))
    zero, scale = 190, 340 / bars[0][1]["modelled_gain_percent"]
    parts = ['<text x="10" y="20" font-weight="bold">Net gain with page-table isolation (modelled from counts)</text>']
    for place, (label, row) in enumerate(bars):
        top, width = 36 + 24 * place, row["modelled_gain_percent"] * scale
        parts += [
            f'<text x="10" y="{top + 13}">{escape(label)}</text>',
            f'<rect x="{zero + min(width, 0):.0f}" y="{top}" width="{max(abs(width), 1):.0f}" height="17" '
            f'fill="{"#0072b2" if width > 0 else "#d55e00"}"/>',
            f'<text x="{zero + max(width, 0) + 6:.0f}" y="{top + 13}">{gain(row)}</text>',
        ]
    size = f'width="600" height="{44 + 24 * len(bars)}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="14">'
    return "\n".join([opening, f'<rect {size} fill="white"/>', *parts, "</svg>\n"])


def read(path: str) -> tuple[str, list[Row]]:
    """A run's heading and its rows."""
    run = json.loads(Path(path).read_text())
    policy = [] if run["policy"] == "model" else [f"`{run['policy']}`"]
    heading = " ".join([*policy, *(f"at {it['transition_cycles']:.0f}" for it in run["assumptions"])])
    return heading, [row | {"experiment": it["name"]} for it in run["experiments"] for row in it["rows"]]


def main() -> None:
    (_, rows), *further = map(read, sys.argv[1:])
    for row in rows:
        again = {heading: it for heading, run in further for it in run if key(it) == key(row)}
        if row["result"] == "slowdown":
            row |= [row, *again.values()][-1]
        else:
            row["further"] = {heading: gain(it) for heading, it in again.items()}

    def fill(marker: re.Match[str]) -> str:
        chosen = [row for name in marker[2].split() for row in rows if row["experiment"] == name]
        return f"<!-- {marker[1]} {marker[2]} -->\n{markdown(KINDS[marker[1]](chosen))}\n<!-- end -->"

    for page in DOCS / "performance.md", DOCS / "anycall-tools.md":
        page.write_text(re.sub(r"<!-- (\w+) ([^>]*) -->.*?<!-- end -->", fill, page.read_text(), flags=re.DOTALL))
    (DOCS / "gains.svg").write_text(chart(rows))


if __name__ == "__main__":
    main()
