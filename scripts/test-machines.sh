#!/bin/bash
# Runs test files on other machines than their own, one machine after another.
#
# usage: test-machines.sh "TEST FILES" "OPTIONS OF underpass vm"...
set -uo pipefail
cd "$(dirname "$0")/.." || exit

read -ra files <<<"$1"
shift
status=0
for machine; do
	echo "== underpass vm $machine"
	UNDERPASS_TEST_MACHINE=$machine scripts/test.sh "${files[@]/#/--test=}" || status=1
done
exit $status
