#!/bin/bash
# Runs test files on other machines than their own, one machine after another, and adds up the results.
#
# usage: test-machines.sh "TEST FILES" "OPTIONS OF underpass vm" ["TEST FILES" "OPTIONS"]...
set -uo pipefail
cd "$(dirname "$0")/.." || exit

log=$(mktemp) || exit
trap 'rm -f "$log"' EXIT
status=0
while (($# > 0)); do
	read -ra files <<<"$1"
	echo "== underpass vm $2"
	UNDERPASS_TEST_MACHINE=$2 scripts/test.sh "${files[@]}" | tee -a "$log" || status=1
	shift 2
done
awk '/^[0-9]+ passed, / { p += $1; f += $3; s += $5 } END { print p " passed, " f " failed, " s " skipped" }' "$log"
exit $status
