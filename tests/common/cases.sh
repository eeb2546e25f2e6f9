#!/bin/sh
# Runs test cases in a guest, and prints each one's results as a tar archive.
#
# usage: cases.sh SECONDS SCRIPT...
set -eu

functions=${0%/*}/functions.sh
seconds=$1
shift
export RESULTS=/tmp/results
# shellcheck source=/dev/null
. "$functions"

echo ready
for script; do
	# Some cases run as nobody.
	mkdir -m 777 "$RESULTS" /tmp/scratch
	cd /tmp/scratch
	read -r start _ </proc/uptime
	record script timeout -s KILL "$seconds" sh -euc ". '$functions'; $script"
	read -r end _ </proc/uptime
	echo $((${end%.*} - ${start%.*})) >"$RESULTS/seconds"
	cd /
	tar -cf - -C /tmp results
	rm -rf "$RESULTS" /tmp/scratch
done

if [ -e /sys/kernel/debug/kmemleak ]; then
	"${0%/*}/find-leaks.sh" >&2
fi
