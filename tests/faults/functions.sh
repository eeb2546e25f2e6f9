# shellcheck shell=sh
# Starts, watches and stops ledgers. Each has a name, and leaves NAME.out and more in $RESULTS.

module=/lib/modules/underpass.ko

# start NAME [OPTIONS]: starts an accelerated ledger, and sets $supervisor.
start() {
	start_name=$1
	shift
	: >"$RESULTS/$start_name.out"
	mkdir "$start_name"
	env -C "$start_name" underpass run --require --report "$RESULTS/$start_name.json" "$@" \
		-- ledger >"$RESULTS/$start_name.out" 2>"$RESULTS/$start_name.err" &
	# shellcheck disable=SC2034 # For the caller.
	supervisor=$!
}

# program_of SUPERVISOR: prints the ledger's process id.
program_of() {
	grep -o '[0-9][0-9]*' "/proc/$1/task/$1/children"
}

batches() {
	wc -l <"$RESULTS/$1.out"
}

has_batches() {
	[ "$(batches "$1")" -ge "$2" ]
}

# progresses NAME: waits until the ledger has done a whole batch from now.
progresses() {
	await has_batches "$1" $(($(batches "$1") + 2))
}

# bypasses SUPERVISOR: waits for a batch's worth of calls to be bypassed from now.
bypasses() {
	await_calls "$1" bypassed 300 >/dev/null
}

# collect NAME SUPERVISOR: waits for the supervisor, and keeps its status.
collect() {
	collect_status=0
	wait "$2" 2>/dev/null || collect_status=$?
	echo "$collect_status" >"$RESULTS/$1.status"
}

# stop NAME: ends a ledger, with or without a supervisor.
stop() {
	: >"$1/stop"
	await has_ended "$1"
}

has_ended() {
	grep -q finished "$RESULTS/$1.out" || [ -s "$RESULTS/$1.err" ]
}

# finish NAME SUPERVISOR: ends a ledger whose supervisor is alive.
finish() {
	: >"$1/stop"
	collect "$1" "$2"
}

# kill_supervisor NAME SUPERVISOR
kill_supervisor() {
	kill -KILL "$2"
	collect "$1" "$2"
}

arena_is_empty() {
	[ "$(arena_used)" -eq 0 ]
}

# reload [PARAMETER]...
reload() {
	await rmmod underpass
	insmod "$module" "$@"
}

# A ledger that a failed case left running would pin the module, and fail the cases after it.
abandon_if_failed() {
	# shellcheck disable=SC2181 # A trap has no other way to the status.
	[ $? -eq 0 ] || kill -KILL 0
}
