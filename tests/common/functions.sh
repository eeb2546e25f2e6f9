# shellcheck shell=sh
# What a test case's script can call. Files in $RESULTS go back to the host.

# record NAME COMMAND...: keeps the command's output and status, and never fails.
record() {
	record_prefix=$RESULTS/$1
	record_status=0
	shift
	"$@" >"$record_prefix.out" 2>"$record_prefix.err" || record_status=$?
	echo "$record_status" >"$record_prefix.status"
}

# accelerate NAME [OPTIONS] -- COMMAND...: records `underpass run`, and keeps its report.
accelerate() {
	accelerate_name=$1
	shift
	record "$accelerate_name" underpass run --require --report "$RESULTS/$accelerate_name.json" "$@"
}

# compare COMMAND...: records a native run and an eagerly accelerated one, each in an empty folder.
compare() {
	mkdir native accelerated
	(cd native && record native "$@")
	(cd accelerated && accelerate accelerated --eager -- "$@")
}

# await COMMAND...: waits until the command succeeds.
await() {
	await_tries=0
	until "$@" >/dev/null 2>&1; do
		# A case that runs out of time then shows what it was waiting for.
		[ $((await_tries += 1)) != 300 ] || echo "still waiting for: $*" >&2
		sleep 0.1
	done
}
