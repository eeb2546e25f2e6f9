#!/bin/bash
# Runs every test, or those of some files of tests, and ends with one line of totals.
#
# usage: test.sh [--lint] [FILE]... [-- FILTER]
#
# With --lint, scripts/lint.sh runs first and counts as one test. A FILE is named without its
# folder and extension.
set -uo pipefail
cd "$(dirname "$0")/.." || exit

passed=0 failed=0 skipped=0
if [[ ${1:-} == --lint ]]; then
	shift
	if scripts/lint.sh; then passed=1; else failed=1; fi
fi

files=()
while (($# > 0)) && [[ $1 != -- ]]; do
	files+=("$1")
	shift
done
filter=("${@:2}")

logs=$(mktemp -d) || exit
trap 'rm -rf "$logs"' EXIT

# The translator's invariants are checked only with debug assertions, which would spoil the counts
# of the tests that run in guests.
checked=(underpass-{harness,model,supervisor,translate,verifier})
release=(cargo test --release --workspace --no-fail-fast)

checked_files() {
	local crate

	for crate in "${checked[@]#underpass-}"; do
		basename -s .rs "crates/$crate"/tests/*.rs
	done
}

run_host_tests() {
	local status=0

	cargo test --profile checked --no-fail-fast "${checked[@]/#/--package=}" -- "${filter[@]}" || status=$?
	"${release[@]}" "${checked[@]/#/--exclude=}" --lib --bins -- "${filter[@]}" || status=$?
	"${release[@]}" "${checked[@]/#/--exclude=}" --doc -- "${filter[@]}" || status=$?
	return $status
}

# A guest keeps one core busy, and most files boot only one or two. So files run side by side.
run_files() {
	"${release[@]}" --no-run "${files[@]/#/--test=}" || return
	# shellcheck disable=SC2016 # The inner shell expands these.
	printf '%s\n' "${files[@]}" | RUST_TEST_THREADS=1 xargs -P "${UNDERPASS_TEST_JOBS:-2}" -I FILE \
		sh -c '"$@" >"$0/FILE" 2>&1; status=$?; flock "$0" cat "$0/FILE"; exit $((status != 0))' \
		"$logs" "${release[@]}" --test=FILE -- "${filter[@]}"
}

run_tests() {
	local status=0

	if ((${#files[@]} == 0)); then
		run_host_tests || status=$?
		release+=("${checked[@]/#/--exclude=}")
		mapfile -t files < <(basename -s .rs crates/*/tests/*.rs | grep -vxFf <(checked_files))
	fi
	run_files || status=$?
	return $status
}

run_tests 2>&1 | tee "$logs/.all"
status=$?

read -r tests_passed tests_failed skipped < <(
	awk '/^test result: / { p += $4; f += $6; s += $8 } END { print p + 0, f + 0, s + 0 }' "$logs/.all"
)
# A build error or a test binary that crashes prints no totals.
if ((status != 0 && tests_failed == 0)); then
	tests_failed=1
fi
passed=$((passed + tests_passed)) failed=$((failed + tests_failed))

echo "$passed passed, $failed failed, $skipped skipped"
((failed == 0))
