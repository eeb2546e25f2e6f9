# shellcheck shell=sh
# Starts and questions the daemon and its workers. The daemon's log goes to $RESULTS/log.

# start_daemon [OPTIONS]: sets $daemon. The words of $DAEMON_PREFIX come before the command.
start_daemon() {
	start_count=$(count_logged 'is ready')
	${DAEMON_PREFIX:-} underpass daemon "$@" 2>>"$RESULTS/log" &
	daemon=$!
	await logged_more 'is ready' "$start_count"
}

reload() {
	reload_count=$(count_logged reloaded)
	kill -HUP "$daemon"
	await logged_more reloaded "$reload_count"
}

# stop_daemon SIGNAL
stop_daemon() {
	kill "-$1" "$daemon"
	wait "$daemon" 2>/dev/null || [ "$1" = KILL ]
}

logged() {
	grep -qF "$1" "$RESULTS/log"
}

count_logged() {
	touch "$RESULTS/log"
	grep -cF "$1" "$RESULTS/log" || true
}

logged_more() {
	[ "$(count_logged "$1")" -gt "$2" ]
}

# timed NAME COMMAND...: records the command, and the clock before and after it.
timed() {
	read -r timed_start _ </proc/uptime
	record "$@"
	read -r timed_end _ </proc/uptime
	echo "$timed_start $timed_end" >"$RESULTS/$1.times"
}

# start_stall open|mount PATH: see stall.c.
start_stall() {
	: >stall.out
	stall "$@" >>stall.out &
	stall=$!
	await grep -q ready stall.out
}

stop_stall() {
	kill "$stall"
	wait "$stall" || true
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

# prod_until_blocked NAME: gives a worker work, without waiting for it, until stall.out says "blocked".
prod_until_blocked() {
	until grep -q blocked stall.out; do
		echo work >"$1.in"
		prods=$((${prods:-0} + 1))
		sleep 0.1
	done
}

# drain NAME: waits until the worker has done all that work.
drain() {
	while [ "${prods:-0}" -gt 0 ]; do
		read -r _ <"$1.out"
		prods=$((prods - 1))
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
	killall -q -KILL worker steady slow tmux stall activate idle_clients many_sleepers || true
	[ -z "${daemon:-}" ] || kill -KILL "$daemon" 2>/dev/null || true
	wait
	for folder in /var/lib/underpass/profiles /var/lib/underpass /run/underpass; do
		umount -l $folder 2>/dev/null || true
	done
	underpass on >/dev/null
	rm -rf /run/underpass /var/lib/underpass
}

trap clean_up EXIT
