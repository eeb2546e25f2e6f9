#!/usr/bin/env python3
"""Writes the tables of docs/performance.md, and the README's chart, from `underpass bench --json`.

A table lies between `<!-- KIND EXPERIMENT... -->` and `<!-- end -->`. The run must be a counted one,
with page-table isolation either on or off.

usage: figures.py BENCH.json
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


def gain(row: Row) -> str:
    return f"{row['modelled_gain_percent']:+.1f}%".replace("-", "−")


def share(row: Row) -> str:
    return f"{row['bypassed'] / max(row['calls'], 1):.0%}"


def per_operation(rows: list[Row]) -> Table:
    table = [["case", "bypassed", "native", "accelerated", "gain", "learning, millions"]]
    for row in rows:
        if row.get("modelled_gain_percent") is not None:
            name = f"`{row['experiment']}` {row['series']}, {row['point']}"
            counts = [f"{row[f'{side}_instructions']:,.0f}" for side in ("native", "accelerated")]
            table.append([name, share(row), *counts, gain(row), f"{row['supervisor_ns'] / 1e6:.0f}"])
    return table


def whole(rows: list[Row]) -> Table:
    runs = list(dict.fromkeys(row["series"] for row in rows))
    table = [["command", "million instructions, native", "calls", "bypassed, cold", *runs]]
    for first in (row for row in rows if row["series"] == runs[0]):
        millions = first["native_instructions"] * first["operations"] / 1e6
        gains = [gain(row) for row in rows if row["point"] == first["point"]]
        table.append([first["point"], f"{millions:,.0f}", f"{first['calls']:,}", share(first), *gains])
    return table


KINDS: dict[str, Callable[[list[Row]], Table]] = {"operations": per_operation, "whole": whole}


def markdown(table: Table) -> str:
    header, *body = (f"| {' | '.join(cells)} |" for cells in table)
    return "\n".join([header, "|---|" + "--:|" * (len(table[0]) - 1), *body])


def chart(rows: list[Row]) -> str:
    named = {(row["experiment"], row["series"], row["point"]): row for row in rows}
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


def main() -> None:
    experiments = json.loads(Path(sys.argv[1]).read_text())["experiments"]
    rows = [row | {"experiment": it["name"]} for it in experiments for row in it["rows"]]

    def fill(marker: re.Match[str]) -> str:
        chosen = [row for name in marker[2].split() for row in rows if row["experiment"] == name]
        return f"<!-- {marker[1]} {marker[2]} -->\n{markdown(KINDS[marker[1]](chosen))}\n<!-- end -->"

    page = DOCS / "performance.md"
    page.write_text(re.sub(r"<!-- (\w+) ([^>]*) -->.*?<!-- end -->", fill, page.read_text(), flags=re.DOTALL))
    (DOCS / "gains.svg").write_text(chart(rows))


if __name__ == "__main__":
    main()
