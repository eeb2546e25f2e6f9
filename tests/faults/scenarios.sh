# shellcheck shell=sh disable=SC2154 # functions.sh sets $supervisor and $module.
# One function for each case of crates/cli/tests/faults.rs, which checks what they leave.

# kill_supervisors MOMENT...: a moment is a count of calls.
kill_supervisors() {
	for moment; do
		start "at$moment" --eager
		await_calls "$supervisor" seen "$moment" >>"$RESULTS/bypassed"
		kill_supervisor "at$moment" "$supervisor"
		progresses "at$moment"
		stop "at$moment"
	done
}

# kill_programs MOMENT...
kill_programs() {
	start bystander --eager
	bystander=$supervisor
	for moment; do
		start "at$moment" --eager
		await program_of "$supervisor"
		program=$(program_of "$supervisor")
		await_calls "$supervisor" seen "$moment" >/dev/null
		kill -KILL "$program"
		collect "at$moment" "$supervisor"
	done
	bypasses "$bystander"
	finish bystander "$bystander"
}

# A supervisor that hangs must cost the program nothing but new traces.
stall_supervisor() {
	start ledger --transition-ns 1000000
	bypasses "$supervisor"
	kill -STOP "$supervisor"
	bypasses "$supervisor"
	progresses ledger
	kill -CONT "$supervisor"
	finish ledger "$supervisor"
}

# Shrinks the arena to what two and a half ledgers need, and runs five.
fill_arena() {
	start yardstick --eager
	progresses yardstick
	bypasses "$supervisor"
	needed=$(arena_used)
	finish yardstick "$supervisor"
	reload arena_kib=$((needed * 5 / 2 / 1024)) user_share=100

	for name in first second third fourth fifth; do
		start "$name" --eager
		echo "$name $supervisor" >>supervisors
		progresses "$name"
	done
	while read -r name supervisor; do
		finish "$name" "$supervisor"
	done <supervisors
	await arena_is_empty
	accelerate after --eager -- ledger 5
	reload
}

# move_to_second_cpu SUPERVISOR
move_to_second_cpu() {
	taskset -ap 2 "$(program_of "$1")" >/dev/null
	bypasses "$1"
}

unplug_cpu() {
	start ledger --eager
	throughout=$supervisor
	bypasses "$throughout"
	for name in first second third; do
		move_to_second_cpu "$throughout"
		echo 0 >/sys/devices/system/cpu/cpu1/online
		bypasses "$throughout"
		# These traces are written while the CPU is away, and run on it once it is back.
		start "$name" --eager
		bypasses "$supervisor"
		echo 1 >/sys/devices/system/cpu/cpu1/online
		move_to_second_cpu "$supervisor"
		finish "$name" "$supervisor"
	done
	finish ledger "$throughout"
}

attach_gdb() {
	start ledger --eager
	bypasses "$supervisor"
	debugger="gdb -nx -batch -p $(program_of "$supervisor")"
	# shellcheck disable=SC2086 # The options are separate words.
	record steps $debugger -ex 'thread apply all backtrace -no-filters' -ex 'stepi 40'
	bypasses "$supervisor"
	# shellcheck disable=SC2086
	record breakpoint $debugger -ex 'break pwrite64' -ex 'ignore 1 20' -ex continue \
		-ex 'info breakpoints'
	progresses ledger
	finish ledger "$supervisor"
}

has_traced_batch() {
	[ "$(grep -c 'access(' "$RESULTS/trace")" -ge 2 ]
}

attach_strace() {
	start ledger --eager
	bypasses "$supervisor"
	strace -q -f -o "$RESULTS/trace" -p "$(program_of "$supervisor")" &
	tracer=$!
	await has_traced_batch
	kill "$tracer"
	wait "$tracer" || :
	bypasses "$supervisor"
	finish ledger "$supervisor"
}

# freeze GROUP CONTROL FROZEN THAWED STATE_FILE STATE
freeze() {
	start ledger --eager
	bypasses "$supervisor"
	mkdir "$1"
	program_of "$supervisor" >"$1/cgroup.procs"
	for round in 1 2 3 4; do
		[ "$round" -ne 3 ] || echo "$supervisor" >"$1/cgroup.procs"
		echo "$3" >"$1/$2"
		await grep -qx "$6" "$1/$5"
		before=$(batches ledger)
		sleep 0.3
		echo $(($(batches ledger) - before)) >>"$RESULTS/batches-while-frozen"
		echo "$4" >"$1/$2"
		bypasses "$supervisor"
	done
	finish ledger "$supervisor"
	await rmdir "$1"
}

freeze_cgroup() {
	freeze /sys/fs/cgroup/ledger cgroup.freeze 1 0 cgroup.events 'frozen 1'
}

# The first version of cgroups freezes by another mechanism, the one that suspend uses.
freeze_cgroup_v1() {
	mkdir freezer
	mount -t cgroup -o freezer none freezer
	freeze freezer/ledger freezer.state FROZEN THAWED freezer.state FROZEN
	umount freezer
}

# Each ledger outlives its supervisor and every later load of the module.
reload_under_load() {
	for name in first second third; do
		start "$name" --eager
		await_calls "$supervisor" bypassed 300 >>"$RESULTS/bypassed"
		record "$name-rmmod" rmmod underpass
		bypasses "$supervisor"
		kill_supervisor "$name" "$supervisor"
		reload
	done
	for name in first second third; do
		progresses "$name"
		stop "$name"
	done
}

has_bytes() {
	[ "$(wc -c <"$1")" -eq "$2" ]
}

# The module's code is on the stack of a thread that sleeps in a chained call.
unload_while_blocked() {
	seq 1000 >input
	size=$(wc -c <input)
	mkfifo pipe
	underpass run --eager --require -- dd if=pipe of=output bs=1 status=none &
	supervisor=$!
	exec 3>pipe
	cat input >&3
	await has_bytes output "$size"
	await_calls "$supervisor" bypassed 0 >"$RESULTS/bypassed"
	kill_supervisor copy "$supervisor"
	record rmmod rmmod underpass
	cat input >&3
	await has_bytes output $((2 * size))
	reload
	exec 3>&-
	cat input input | cmp - output
}

release_sleepers() {
	mkfifo verdict
	underpass run --eager --require -- sleepers >verdict &
	supervisor=$!
	exec 3<verdict
	read -r state <&3
	[ "$state" = asleep ]
	await_calls "$supervisor" bypassed 0 >"$RESULTS/bypassed"
	kill_supervisor sleepers "$supervisor"
	: >alone
	grep -x "none could tell" <&3
	reload
}

# inject FAULT FUNCTION INTERVAL...: runs once for each interval, failing every so many of the
# operations that a function of the module makes, directly or not. FAULT is a folder of debugfs.
#
# The whole module would be too wide a target: it is on the stack of every chained call, so the
# program's own calls would fail.
inject() {
	fault=/sys/kernel/debug/$1
	plenty=1000000
	grep -F '[underpass]' /proc/kallsyms | sort | grep -w -A 1 "$2" | cut -d ' ' -f 1 >bounds
	{ read -r first && read -r next; } <bounds
	echo "0x$first" >"$fault/require-start"
	echo "0x$next" >"$fault/require-end"
	[ ! -e "$fault/ignore-gfp-wait" ] || echo N >"$fault/ignore-gfp-wait"
	[ ! -e "$fault/min-order" ] || echo 0 >"$fault/min-order"
	echo 0 >"$fault/verbose"
	echo "$plenty" >"$fault/times"
	shift 2
	for interval; do
		echo "$interval" >"$fault/interval"
		echo 100 >"$fault/probability"
		record "every$interval" underpass run --eager --report "$RESULTS/every$interval.json" -- \
			sh -c 'ledger 2 invalidate; exit'
		echo 0 >"$fault/probability"
	done
	echo $((plenty - $(cat "$fault/times"))) >"$RESULTS/injected"
}
