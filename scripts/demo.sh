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

# The net figures are left out here, since this guest's clock shows emulated time.
head -c 6400000 /dev/urandom >/tmp/in
find /sys >/tmp/native.list

printf '\n$ underpass run --eager --summary -- find /sys\n'
underpass run --require --eager --summary -- find /sys 2>/tmp/summary >/tmp/list
grep -v '^Net ' /tmp/summary
same /tmp/native.list /tmp/list

printf '\n$ underpass run --summary -- dd if=/tmp/in of=/tmp/out bs=64 count=100000\n'
underpass run --require --summary -- dd if=/tmp/in of=/tmp/out bs=64 count=100000 status=none 2>/tmp/summary
grep -v '^Net ' /tmp/summary
same /tmp/in /tmp/out
GUEST
)"

echo
echo "Booting again, with a clock that counts instructions, to model a transition of 992 cycles."
target/release/underpass vm --icount --pti off --with dash -- sh -c "$(
	cat <<'GUEST'
seq 12000 | sed 's/$/ is a short line of text/' >/tmp/lines
loop='while read -r line; do n=$((n + ${#line})); done </tmp/lines; echo $n characters'
printf "\n\$ underpass run --transition-ns 992 --summary -- dash -c '%s'\n" "$loop"
underpass run --require --transition-ns 992 --summary -- /usr/bin/dash -c "$loop" 2>&1
GUEST
)"
cat <<'END'

Each bypassed call is one return to user space, and one entry, that did not happen.
The last run used the default policy, and its net figure is modelled from counted
instructions: time under emulation says nothing about speed. For what a program
would gain on this machine, run: target/release/underpass estimate -- COMMAND
END
