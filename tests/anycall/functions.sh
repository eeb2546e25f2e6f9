# shellcheck shell=sh
# For comparing the tools with GNU's, on the host and in a guest. $MODE is --require or --plain.

OUT=${OUT:-/tmp/results}

as_nobody() {
	setpriv --reuid 65534 --regid 65534 --clear-groups "$@"
}

# like_du ARGUMENTS...: the output, the complaints and the status must all be GNU du's.
like_du() {
	theirs=0 ours=0
	${AS:-} du "$@" >"$OUT/theirs" 2>"$OUT/theirs.err" || theirs=$?
	${AS:-} anycall-du "$MODE" "$@" >"$OUT/ours" 2>"$OUT/ours.err" || ours=$?
	sed "/^Try 'du --help'/d; s/^du:/anycall-du:/" "$OUT/theirs.err" >>"$OUT/theirs"
	cat "$OUT/ours.err" >>"$OUT/ours"
	if [ "$theirs" != "$ours" ] || ! cmp -s "$OUT/theirs" "$OUT/ours"; then
		echo "du $* ended with $theirs, and anycall-du with $ours" >&2
		diff -a "$OUT/theirs" "$OUT/ours" | cut -c -200 | head -n 20 >&2
		exit 1
	fi
	echo "same $theirs $(wc -l <"$OUT/ours")"
	rm "$OUT/theirs" "$OUT/ours"
}

# finds STATUS NAMES ARGUMENTS...: anycall-magic must end so, and print these names, in any order.
finds() {
	expected="$1 $2" status=0
	shift 2
	${AS:-} anycall-magic "$MODE" "$@" >"$OUT/found" 2>"$OUT/found.err" || status=$?
	found="$status $(LC_ALL=C sort "$OUT/found" | tr '\n' ' ')"
	if [ "${found% }" != "$expected" ] && [ "$found" != "$expected" ]; then
		echo "anycall-magic $* gave $found, not $expected" >&2
		cat "$OUT/found.err" >&2
		exit 1
	fi
}

# tree_in FOLDER KIND...
tree_in() {
	mkdir -p "$1"
	(cd "$1" && shift && tree "$@")
}

# entries COMMAND...: prints how many system calls the command makes from user space.
entries() {
	strace -f -o "$OUT/calls" "$@" >/dev/null
	grep -vc ' +++ ' "$OUT/calls"
	rm "$OUT/calls"
}
