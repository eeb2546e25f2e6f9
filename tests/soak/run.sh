#!/bin/bash
# Runs mixed accelerated workloads on the debug kernel, and fails on a wrong result, a kernel
# warning, a leak or growing memory.
#
# usage: run.sh [MINUTES]
set -euo pipefail
cd "$(dirname "$0")/../.."

minutes=${1:-30}
underpass=${UNDERPASS:-target/release/underpass}
output=target/soak
kernel=$(scripts/debug-kernel.sh)

mkdir -p "$output"
with=(tests/common tests/faults tests/soak dd redis-server redis-cli redis-benchmark)
for program in ledger await_calls arena_used; do
	gcc -O2 -Wall -Wextra -Werror -D_GNU_SOURCE -pthread -Itests/common -Ikernel/uapi \
		"tests/faults/$program.c" -o "$output/$program"
	with+=("$output/$program")
done
"$underpass" safecall build bench/safe_empty.c -o "$output/empty.safe" --header "$output/empty.h"
with+=("$output/empty.safe")

# The boot, the last round and the scan for leaks come on top of the minutes.
"$underpass" vm --kernel-dir "$kernel" --cpus 2 --pti off --append "preempt=full no5lvl" \
	--timeout $((minutes * 60 + 1800)) --console "$output/kernel.log" "${with[@]/#/--with=}" \
	-- "$PWD/tests/soak/guest.sh" $((minutes * 60)) "$PWD/$output/empty.safe" |
	tee "$output/all.log" | grep --line-buffered -v "^slab " |
	tee "$output/rounds.log"
awk -f tests/soak/judge.awk "$output/rounds.log"
