# shellcheck shell=sh disable=SC2154 # guest.sh and ../faults/functions.sh set the variables.
# The soak's workloads. Each checks its own results, and fails the round if they are wrong.

fail() {
	echo "soak: round $round: $*" >&2
	exit 1
}

# check_ledgers FILE FINISHED: the file holds only right digests, from ledgers of which so many ended.
check_ledgers() {
	! grep -vx -e "$digest" -e finished "$1" >&2 || fail "$1 has a wrong line"
	[ "$(grep -c finished "$1")" -eq "$2" ] || fail "$1 does not have $2 finished ledgers"
}

# check_status NAME STATUS
check_status() {
	[ "$(cat "$RESULTS/$1.status" "$RESULTS/$1.err")" = "$2" ] ||
		fail "$1 ended with $(cat "$RESULTS/$1.status" "$RESULTS/$1.err")"
}

# moments SALT: prints two counts of calls, one from the start-up and one from the steady state.
moments() {
	awk -v seed=$((round * 2 + $1)) \
		'BEGIN { srand(seed); print 1 + int(99 * rand()), 100 + int(1900 * rand()) }'
}

# One session lasts for the whole soak, so that what it keeps of dead processes shows as growth.
start_resident() {
	mkfifo requests replies
	underpass run --eager --require -- sh -c '
		while read -r _; do
			for _ in 1 2; do
				ledger 2
				seq 150 | dd bs=1 status=none | md5sum >>sums
			done >ledgers
			echo
		done' <requests >replies &
	resident=$!
	exec 3>requests 4<replies
}

stop_resident() {
	exec 3>&- 4<&-
	wait "$resident"
}

churn() {
	: >/tmp/resident/sums
	echo >&3
	read -r _ <&4
	check_ledgers /tmp/resident/ledgers 2
	[ "$(grep -cx "$(seq 150 | md5sum)" /tmp/resident/sums)" -eq 2 ] || fail "dd changed its input"
}

kill_supervisors() {
	for moment in $(moments 0); do
		start "orphan$moment" --eager
		await_calls "$supervisor" seen "$moment" >>"$RESULTS/orphans-bypassed"
		kill_supervisor "orphan$moment" "$supervisor"
		progresses "orphan$moment"
		stop "orphan$moment"
		check_status "orphan$moment" 137
		check_ledgers "$RESULTS/orphan$moment.out" 1
	done
}

kill_programs() {
	for moment in $(moments 1); do
		start "victim$moment" --eager
		await program_of "$supervisor"
		await_calls "$supervisor" seen "$moment" >/dev/null
		kill -KILL "$(program_of "$supervisor")"
		collect "victim$moment" "$supervisor"
		check_status "victim$moment" 137
		check_ledgers "$RESULTS/victim$moment.out" 0
	done
}

invalidate() {
	accelerate stale --eager -- ledger 4 invalidate
	check_status stale 0
	check_ledgers "$RESULTS/stale.out" 1
	grep -q '"invalidations": *[1-9]' "$RESULTS/stale.json" || fail "nothing was invalidated"
}

# The default policy, which installs traces while the program runs on.
serve() {
	underpass run --require --transition-ns 1000000 --report "$RESULTS/redis.json" -- \
		redis-server --port 0 --unixsocket redis.sock --save '' >redis.log &
	server=$!
	await test -S redis.sock
	redis-benchmark -s redis.sock -q -c 4 -n 1000 incr counter >/dev/null
	[ "$(redis-cli -s redis.sock get counter)" -eq 1000 ] || fail "Redis lost count"
	redis-cli -s redis.sock shutdown
	wait "$server"
}

# Prints the calls bypassed in this round's sessions, and so far in the resident one.
count_bypassed() {
	{
		for report in "$RESULTS"/*.json; do
			grep -o '"bypassed": *[0-9]*' "$report" | head -n 1 | tr -dc '0-9\n'
		done
		cat "$RESULTS/orphans-bypassed"
	} | awk '{ sum += $1 } END { printf "%d ", sum }'
	await_calls "$resident" bypassed 0
}
