#!/bin/sh
# Runs rounds of workloads side by side, and prints a line of figures and the slab caches after each.
#
# usage: guest.sh SECONDS LIBRARY
set -eu

tests=${0%/*}/..
library=$2
RESULTS=/tmp/results
for file in common/functions.sh faults/functions.sh soak/workloads.sh; do
	# shellcheck source=/dev/null
	. "$tests/$file"
done

now() {
	cut -d . -f 1 /proc/uptime
}

# The kernel keeps the records of freed vmalloc areas until they add up to 64 MiB, or until it changes
# a page's protection, as it does to load a library. KASAN holds objects back until their cache is shrunk.
settle() {
	underpass safecall load "$library" --name purge >/dev/null
	underpass safecall unload purge >/dev/null
	echo 3 >/proc/sys/vm/drop_caches
	sleep 1
	for cache in /sys/kernel/slab/*/shrink; do
		echo 1 >"$cache"
	done
}

# memory SUPERVISOR: prints, in KiB: live slab objects, vmalloc, all memory in use, and its heap.
# The records of the debug-objects checker, and the pools of 16 KiB in which the checkers keep their
# stack traces, are left out. Neither is ever freed, and a leaked object shows in its own cache anyway.
memory() {
	awk '
		$1 == "debug_objects_cache" { checkers += $15 * $6 * 4; next }
		$1 == "pools:" { checkers += 16 * $2 }
		FILENAME ~ /slabinfo/ && FNR > 2 { slab += $2 * $4 / 1024 }
		{ field[$1] = $2 }
		END {
			print int(slab), field["VmallocUsed:"],
				field["MemTotal:"] - field["MemFree:"] - checkers, field["RssAnon:"]
		}' /proc/slabinfo /sys/kernel/debug/stackdepot/stats /proc/meminfo "/proc/$1/status"
}

# Prints how many vmalloc areas are in use, and how many have been freed but still have their record.
areas() {
	awk '{ count[/unpurged/]++ } END { print count[0], count[1] + 0 }' /proc/vmallocinfo
}

mkdir "$RESULTS" /tmp/resident
cd /tmp/resident
digest=$(ledger 1 | head -n 1)
export digest
start_resident
echo "round seconds bypassed resident_bypassed arena_bytes slab_kib vmalloc_kib used_kib supervisor_kib" \
	"areas unpurged_areas"

begin=$(now)
round=0
# judge.awk needs six rounds, however slow the host is.
while [ $(($(now) - begin)) -lt "$1" ] || [ "$round" -lt 6 ]; do
	round=$((round + 1))
	mkdir /tmp/round
	cd /tmp/round
	jobs=
	for workload in churn make_orphan kill_program invalidate serve; do
		"$workload" &
		jobs="$jobs $!"
	done
	for job in $jobs; do
		wait "$job"
	done
	bypassed=$(count_bypassed)
	cd /
	rm -r /tmp/round "${RESULTS:?}"/*
	settle
	echo "$round $(($(now) - begin)) $bypassed $(arena_used) $(memory "${resident:?}") $(areas)"
	awk -v round="$round" 'NR > 2 && $2 { print "slab", round, $1, $2, $4 }' /proc/slabinfo
done

stop_resident
await arena_is_empty
"$tests/common/find-leaks.sh" >&2
