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
	record script timeout -s KILL "$seconds" sh -euc ". '$functions'; $script"
	cd /
	tar -cf - -C /tmp results
	rm -rf "$RESULTS" /tmp/scratch
done
