#!/bin/bash
# What a guest's script sources to run its checks, which are shell functions.
# Each check prints "ok" or "FAILED", and the boot's last line is "finished".

# It only ends a hang, so it allows for a busy host.
PATIENCE=300

# What a failed check shows. A script may define its own.
show_state() {
	underpass status --sites
	journalctl --no-pager -n 15 -u underpass
}

check() {
	local start=$SECONDS
	(
		set -eE
		trap 'echo "at line $LINENO: $BASH_COMMAND" >&2' ERR
		"$1"
	) >check.log 2>&1
	# shellcheck disable=SC2181 # A condition would turn -e off.
	if (($? == 0)); then
		echo "ok     $1 ($((SECONDS - start)) s)"
		sed -n 's/^figure: /         /p' check.log
	else
		echo "FAILED $1"
		cat check.log
		show_state
		touch failed
	fi
}

await() {
	local deadline=$((SECONDS + PATIENCE))
	until "$@" >/dev/null 2>&1; do
		((SECONDS < deadline)) || return 1
		sleep 1
	done
}

fails() {
	! "$@"
}

says() {
	local text=$1 output
	shift
	output=$("$@" 2>&1) || true
	[[ $output == *"$text"* ]] || { echo "no '$text' in: $output" && false; }
}

run_checks() {
	local name
	for name; do
		# Each check builds on those before it.
		check "$name"
		[[ ! -e failed ]] || break
	done
	echo finished
}
