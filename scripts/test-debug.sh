#!/bin/bash
# Runs the guest tests on the debug kernel, once for each model of preemption.
#
# usage: test-debug.sh [FILE]... [-- FILTER]
set -euo pipefail
cd "$(dirname "$0")/.."

UNDERPASS_TEST_KERNEL_DIR=$(scripts/debug-kernel.sh)
export UNDERPASS_TEST_KERNEL_DIR

if (($# == 0)); then
	# Only the files that share this harness can boot another kernel.
	while read -r file; do
		set -- "$@" "$(basename "$file" .rs)"
	done < <(grep -l run_cases crates/cli/tests/*.rs)
fi

status=0
for model in ${PREEMPT:-voluntary full}; do
	echo "preempt=$model"
	# With 5-level paging, KASAN can misjudge an interrupt early in the boot.
	UNDERPASS_TEST_APPEND="preempt=$model no5lvl" scripts/test.sh "$@" || status=1
done
exit "$status"
