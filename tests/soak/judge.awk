# Reads the table that guest.sh prints, and fails if memory grew or a round bypassed nothing.
#
# The first third of the rounds warms caches up. Of the other two, it compares the lowest samples:
# a leak raises the floor, while objects that wait for a grace period only add peaks.

BEGIN {
	allowance["arena_bytes"] = 0
	allowance["slab_kib"] = 256
	allowance["vmalloc_kib"] = 64
	allowance["areas"] = 4
	allowance["used_kib"] = 2048
	allowance["supervisor_kib"] = 256
}

NR == 1 {
	split($0, heading)
	next
}

{
	rounds++
	for (i = 1; i <= NF; i++)
		sample[heading[i], rounds] = $i
	bypassed += sample["bypassed", rounds]
	resident = sample["resident_bypassed", rounds]
	if (sample["bypassed", rounds] == 0 || resident <= sample["resident_bypassed", rounds - 1])
		fail("round " rounds " bypassed nothing")
}

function fail(why) {
	print "FAILED: " why
	failed = 1
}

function lowest(name, first, last,    low, i) {
	low = sample[name, first]
	for (i = first + 1; i <= last; i++)
		if (sample[name, i] < low)
			low = sample[name, i]
	return low
}

END {
	third = int(rounds / 3)
	if (third < 2) {
		fail("six rounds are needed to judge memory; soak for longer")
		exit 1
	}
	for (name in allowance) {
		before = lowest(name, rounds - 2 * third + 1, rounds - third)
		after = lowest(name, rounds - third + 1, rounds)
		printf "%-15s %8d, then %8d\n", name, before, after
		if (after - before > allowance[name])
			fail(name " grew by more than " allowance[name])
	}
	printf "%d rounds, %d calls bypassed: %s\n", rounds, bypassed + resident, failed ? "failed" : "passed"
	exit failed
}
