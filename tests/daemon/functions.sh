# shellcheck shell=sh
# Starts and questions the daemon and its workers. The daemon's log goes to $RESULTS/log.

# start_daemon [OPTIONS]: sets $daemon.
start_daemon() {
	underpass daemon "$@" 2>>"$RESULTS/log" &
	daemon=$!
	await underpass status
}

# stop_daemon SIGNAL
stop_daemon() {
	kill "-$1" "$daemon"
	wait "$daemon" 2>/dev/null || [ "$1" = KILL ]
}

logged() {
	grep -qF "$1" "$RESULTS/log"
}

# start_worker NAME COMMAND...: sets $worker to the pid that the worker has for itself.
start_worker() {
	start_name=$1
	shift
	mkfifo -m 666 "$start_name.in" "$start_name.out"
	"$@" &
	ask "$start_name" work
}

# ask NAME LINE: waits for the answer, and sets $worker.
ask() {
	printf '%s\n' "$2" >"$1.in"
	# shellcheck disable=SC2034 # For the caller.
	read -r worker <"$1.out"
}

# ask_until NAME LINE COMMAND...
ask_until() {
	until_name=$1 until_line=$2
	shift 2
	until "$@"; do
		ask "$until_name" "$until_line"
	done
}

quit() {
	echo quit >"$1.in"
}

# snapshot NAME: records the status.
snapshot() {
	record "$1" underpass status --json
}

shows() {
	underpass status --sites | grep -qF "$1"
}

# The command that comes after this runs in the cgroup, which is made if need be.
in_cgroup() {
	mkdir -p "/sys/fs/cgroup/$1"
	echo 0 >"/sys/fs/cgroup/$1/cgroup.procs"
	shift
	exec "$@"
}

as_nobody() {
	setpriv --reuid 65534 --regid 65534 --clear-groups "$@"
}

scrape() {
	wget -qO- "http://127.0.0.1:${1:-9877}/metrics"
}

arena_is_empty() {
	[ "$(arena_used)" -eq 0 ]
}

# Leaves the guest as the next case expects it, whatever became of this one.
clean_up() {
	killall -q -KILL worker tmux || true
	[ -z "${daemon:-}" ] || kill -KILL "$daemon" 2>/dev/null || true
	wait
	underpass on >/dev/null
	rm -rf /run/underpass /var/lib/underpass
}

trap clean_up EXIT
