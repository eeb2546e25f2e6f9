#!/bin/bash
# Runs every test, and ends with one line of totals.
#
# usage: test.sh [--lint] [ARGUMENTS FOR CARGO TEST]
#
# With --lint, scripts/lint.sh runs first and counts as one test.
set -uo pipefail
cd "$(dirname "$0")/.." || exit

passed=0 failed=0 skipped=0

if [[ ${1:-} == --lint ]]; then
	shift
	if scripts/lint.sh; then passed=1; else failed=1; fi
fi

log=$(mktemp) || exit
trap 'rm -f "$log"' EXIT

# The translator's invariants are checked only with debug assertions, which would spoil the counts
# of the tests that run in guests.
run_tests() {
	local checked=(underpass-{harness,model,supervisor,translate,verifier}) status=0

	if (($# > 0)); then
		cargo test --release --workspace --no-fail-fast "$@"
		return
	fi
	cargo test --profile checked --no-fail-fast "${checked[@]/#/--package=}" || status=$?
	cargo test --release --workspace --no-fail-fast "${checked[@]/#/--exclude=}" || status=$?
	return $status
}

# Each guest keeps a core busy.
RUST_TEST_THREADS=${RUST_TEST_THREADS:-2} run_tests "$@" 2>&1 | tee "$log"
status=$?

read -r tests_passed tests_failed skipped < <(
	awk '/^test result: / { p += $4; f += $6; s += $8 } END { print p + 0, f + 0, s + 0 }' "$log"
)
# A build error or a test binary that crashes prints no totals.
if ((status != 0 && tests_failed == 0)); then
	tests_failed=1
fi
passed=$((passed + tests_passed)) failed=$((failed + tests_failed))

echo "$passed passed, $failed failed, $skipped skipped"
((failed == 0))
