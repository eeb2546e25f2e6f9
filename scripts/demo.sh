#!/bin/bash
# Accelerates GNU dd and GNU find in a guest, and shows what was bypassed.
set -euo pipefail
cd "$(dirname "$0")/.."

echo "Booting Debian's Linux 6.12 under QEMU, with page-table isolation and underpass.ko."
target/release/underpass vm --with dd --with find -- sh -c "$(
	cat <<'GUEST'
set -e
same() {
	cmp "$1" "$2"
	echo "The output is identical to that of a native run."
}

head -c 6400000 /dev/urandom >/tmp/in
find /sys >/tmp/native.list

printf '\n$ underpass run --eager --summary -- find /sys\n'
underpass run --require --eager --summary -- find /sys 2>&1 >/tmp/list
same /tmp/native.list /tmp/list

printf '\n$ underpass run --summary -- dd if=/tmp/in of=/tmp/out bs=64 count=100000\n'
underpass run --require --summary -- dd if=/tmp/in of=/tmp/out bs=64 count=100000 status=none 2>&1
same /tmp/in /tmp/out
GUEST
)"
cat <<'END'

Each bypassed call is one return to user space, and one entry, that did not happen.
These are counts: time under emulation says nothing about speed. For what a program
would gain on this machine, run: target/release/underpass estimate -- COMMAND
END
