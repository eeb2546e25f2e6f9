"""Node's own tests of files, sockets and threads, with its JIT's code on their paths."""

from pathlib import Path

from suite import Case, Suite, debian_source

TESTS = [
    "fs-read-stream-concurrent-reads",
    "fs-readv-sync",
    "fs-write-sync",
    "fs-write-stream",
    "fs-writev-sync",
    "http-keep-alive",
    "net-pingpong",
    "timers-ordering",
    "worker-message-port",
]
# A test is too short for the JIT to start by itself.
NODE = "node --always-sparkplug"
# Debian keeps some of Node's built-in modules in files.
BUILT_IN = Path("/usr/share/nodejs")


def prepare() -> Suite:
    tests = debian_source("nodejs") / "test"
    scripts = {name: tests / f"parallel/test-{name}.js" for name in TESTS}
    files: list[str | Path] = ["node", tests / "common", *scripts.values()]
    files += [tests / "fixtures" / name for name in ["loop.js", "x.txt", "elipses.txt"]]
    files += [BUILT_IN] if BUILT_IN.exists() else []
    cases = [Case(name, f"NODE_TEST_DIR=. {NODE} '{script}'") for name, script in scripts.items()]
    return Suite(cases, files, vm_options=["--memory=2048"])
