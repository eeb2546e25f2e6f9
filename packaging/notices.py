#!/usr/bin/env python3
"""Prints the licence notices of the crates that are linked into the programs."""

import json
import subprocess
from collections import defaultdict
from pathlib import Path

PREFIXES = ("LICENSE", "LICENCE", "COPYING", "COPYRIGHT", "NOTICE", "UNLICENSE")
PLATFORM = "x86_64-unknown-linux-gnu"


def main() -> None:
    command = ["cargo", "metadata", "--locked", "--format-version=1", f"--filter-platform={PLATFORM}"]
    metadata = json.loads(subprocess.check_output(command))
    nodes = {node["id"]: node for node in metadata["resolve"]["nodes"]}
    linked: set[str] = set()
    pending = list(metadata["workspace_members"])
    while pending:
        for dependency in nodes[pending.pop()]["deps"]:
            is_normal = any(kind["kind"] is None for kind in dependency["dep_kinds"])
            if is_normal and dependency["pkg"] not in linked:
                linked.add(dependency["pkg"])
                pending.append(dependency["pkg"])

    users: dict[str, list[str]] = defaultdict(list)
    for crate in metadata["packages"]:
        if crate["id"] in linked and crate["source"]:
            name = f"{crate['name']} {crate['version']}"
            print(f"{name}: {crate['license']}")
            for file in sorted(Path(crate["manifest_path"]).parent.iterdir()):
                if file.is_file() and file.name.upper().startswith(PREFIXES):
                    users[file.read_text(errors="replace").strip()].append(name)
    for text, names in users.items():
        print(f"\n==== {', '.join(names)}\n\n{text}")


if __name__ == "__main__":
    main()
