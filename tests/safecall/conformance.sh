#!/bin/sh
# Loads the conformance suite's libraries, runs a command, and sees that they all go again.
#
# usage: conformance.sh FOLDER COMMAND...
set -eu

folder=$1
shift
idle=$(cat /sys/module/underpass/refcnt)
ordinary="subject filler fragile filtered doomed"

load() {
	underpass safecall load "$folder/ring$1.safe" --name "$2" --user 1000 --group 2000
}

for name in $ordinary; do
	load 1 "$name"
done
load 0 ring0
load 2 peer
underpass safecall load "$folder/ring1.safe" --name private
echo core >/proc/sys/kernel/core_pattern
echo 0 >/proc/sys/kernel/core_uses_pid

status=0
"$@" || status=$?

underpass safecall list --json >libraries.json
for name in $ordinary ring0 peer private; do
	if grep -q "\"name\": \"$name\"" libraries.json; then
		underpass safecall unload "$name"
	fi
done
# Each library holds the module until the last call has left it.
until [ "$(cat /sys/module/underpass/refcnt)" -le "$idle" ]; do
	sleep 0.1
done
exit "$status"
