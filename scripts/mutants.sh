#!/bin/bash
# Switches off each of the verifier's checks in turn, and fails unless a test notices.
set -euo pipefail
cd "$(dirname "$0")/.."

tests=$(
	cargo test --release -p underpass-verifier --features mutants --test rules --no-run 2>&1 |
		sed -n 's/^ *Executable .*(\(.*\))$/\1/p'
)
checks=$(grep -Eo 'require\(&?w,' kernel/verifier/verify.c | wc -l)

# The first number past the checks switches nothing off.
UNDERPASS_MUTANT=$checks "$tests" --quiet >/dev/null

survivors=0
for ((check = 0; check < checks; check++)); do
	# Without some checks the verifier crashes or hangs, which fails the tests too.
	if (UNDERPASS_MUTANT=$check timeout 20 "$tests" --quiet; exit) &>/dev/null; then
		echo "no test needs check $check: $(grep -En 'require\(&?w,' kernel/verifier/verify.c | sed -n "$((check + 1))p")" >&2
		survivors=$((survivors + 1))
	fi
done
echo "$((checks - survivors)) of $checks checks are needed by a test"
((survivors == 0))
