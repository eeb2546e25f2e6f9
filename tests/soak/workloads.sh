# shellcheck shell=sh disable=SC2154 # guest.sh and ../faults/functions.sh set the variables.
# The soak's workloads. Each checks its own results, and fails the round if they are wrong.

fail() {
	echo "soak: round $round: $*" >&2
	exit 1
}

# check_ledger FILE FINISHED: the file holds only right digests, and 0 or 1 lines "finished".
check_ledger() {
	! grep -vx -e "$digest" -e finished "$1" >&2 || fail "$1 has a wrong line"
	[ "$(grep -c finished "$1")" -eq "$2" ] || fail "$1 ends wrongly"
}

# check_status NAME STATUS
check_status() {
	[ "$(cat "$RESULTS/$1.status" "$RESULTS/$1.err")" = "$2" ] ||
		fail "$1 ended with $(cat "$RESULTS/$1.status" "$RESULTS/$1.err")"
}

# Starting a process takes this kernel a tenth of a second, so looking more often would be most of
# the load.
await() {
	until "$@" >/dev/null 2>&1; do
		sleep 2
	done
}

# moment SALT: prints a count of calls, from the start-up and from the steady state in turn.
moment() {
	awk -v turn=$((round + $1)) 'BEGIN { srand(turn); print 1 + int(rand() * (turn % 2 ? 60 : 1000)) }'
}

# One session lasts for the whole soak, so that what it keeps of dead processes shows as growth.
# Its shell is replaced in each round, since one that stayed would go on gaining traces.
start_resident() {
	mkfifo requests replies
	# shellcheck disable=SC2016 # That shell expands $0.
	turn='read -r _ || exit 0
		ledger 2 >ledger
		seq 150 | dd bs=1 status=none >copy
		exec sh -c "echo; $0" "$0"'
	underpass run --eager --require -- sh -c "$turn" "$turn" <requests >replies &
	resident=$!
	exec 3>requests 4<replies
}

stop_resident() {
	exec 3>&- 4<&-
	wait "$resident"
}

churn() {
	rm -f /tmp/resident/ledger /tmp/resident/copy
	echo >&3
	read -r _ <&4
	check_ledger /tmp/resident/ledger 1
	seq 150 | cmp - /tmp/resident/copy || fail "dd changed its input"
}

make_orphan() {
	start orphan --eager
	await_calls "$supervisor" seen "$(moment 0)" >"$RESULTS/orphan.bypassed"
	kill_supervisor orphan "$supervisor"
	stop orphan
	check_status orphan 137
	check_ledger "$RESULTS/orphan.out" 1
}

kill_program() {
	start victim --eager
	await_calls "$supervisor" seen "$(moment 1)" >/dev/null
	kill -KILL "$(program_of "$supervisor")"
	collect victim "$supervisor"
	check_status victim 137
	check_ledger "$RESULTS/victim.out" 0
}

invalidate() {
	accelerate stale --eager -- ledger 2 invalidate
	check_status stale 0
	check_ledger "$RESULTS/stale.out" 1
	grep -q '"invalidations": *[1-9]' "$RESULTS/stale.json" || fail "nothing was invalidated"
}

# The default policy, which installs traces while the program runs on.
serve() {
	underpass run --require --transition-ns 1000000 --report "$RESULTS/redis.json" -- \
		redis-server --port 0 --unixsocket redis.sock --save '' >redis.log &
	server=$!
	await test -S redis.sock
	redis-benchmark -s redis.sock -q -c 4 -n 600 incr counter >/dev/null
	[ "$(redis-cli -s redis.sock get counter)" -eq 600 ] || fail "Redis lost count"
	redis-cli -s redis.sock shutdown
	wait "$server"
}

# Prints the calls bypassed in this round's sessions, and so far in the resident one.
count_bypassed() {
	{
		for report in "$RESULTS"/*.json; do
			grep -o '"bypassed": *[0-9]*' "$report" | head -n 1 | tr -dc '0-9\n'
		done
		cat "$RESULTS/orphan.bypassed"
	} | awk '{ sum += $1 } END { printf "%d ", sum }'
	await_calls "$resident" bypassed 0
}
