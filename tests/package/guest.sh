#!/bin/bash
# What an operator does, in a guest with systemd. The kernel's command line names the boot's stage.
#
# shellcheck disable=SC2317 # The checks are called by name.
set -uo pipefail
shopt -s inherit_errexit
exec >/dev/ttyS1 2>&1
stty -F /dev/ttyS1 -onlcr
cd /root || exit
tar -xf /payload.tar
# shellcheck source=tests/package/checks.sh
. ./checks.sh
export DEBIAN_FRONTEND=noninteractive

rules=/etc/underpass/underpass.toml
# Without isolation, which makes the guest slow, Redis would not pay. The model is then told this.
DEAR_NS=1000000
told=()
# Indexing the man pages, and the modules that this guest never loads, would take minutes each time.
rm -rf /var/lib/man-db/auto-update /lib/modules/*/kernel

# metric NAME: the first sample's value, of Redis if it is a target's.
metric() {
	curl -sf http://127.0.0.1:9877/metrics |
		awk -v name="underpass_$1" '$1 == name || ($1 ~ "^" name "[{]" && /redis/) { if (!n++) print $2 }'
}

exceeds() {
	(($(metric "$1") > $2))
}

is_accelerated() {
	await exceeds threads 0
	await exceeds bypassed_total $(($(metric bypassed_total) + 200))
}

property() {
	systemctl show --value -p "$2" "$1"
}

has_new_daemon() {
	[[ $(property underpass MainPID) != "$1" ]] && systemctl -q is-active underpass
}

start_load() {
	systemd-run -q --unit=load -p RemainAfterExit=yes -p StandardOutput=truncate:/root/load.out \
		/root/load.py steady
}

stop_load() {
	[[ $(property load SubState) == running ]]
	systemctl kill load
	await says exited property load SubState
	echo "figure: $(cat load.out)"
	systemctl stop load
}

# Without what changes by itself, and the key that DKMS makes for all its modules.
files() {
	find / /run -xdev \( -path /root -o -path /tmp -o -path /var/tmp -o -path /var/log \
		-o -path /var/cache -o -path /var/lib/prometheus -o -path /var/lib/redis \
		-o -path '/var/lib/dkms/mok.*' -o -path /run/systemd -o -path /run/udev \
		-o -path /run/tmpfiles.d \
		-o -path '/usr/src/linux-*' -o -path '/var/lib/dpkg/*-old' \
		-o -path '/var/lib/apt/*' \) -prune -o -print | sort -u
}

# The upgrade has the same source, so ccache spares it half an hour of emulated compiling.
install_from() {
	CCACHE_DIR=/var/cache/ccache CCACHE_DEPEND=1 apt-get install -y --no-install-recommends \
		-o DPkg::Path=/usr/lib/ccache:/usr/sbin:/usr/bin "./$1"/*.deb
}

packages_install() {
	await systemctl -q is-active redis-server
	files >files.before
	install_from debs
}

dkms_built_for_both_kernels() {
	local kernels=(/lib/modules/*) kernel
	((${#kernels[@]} == 2))
	for kernel in "${kernels[@]##*/}"; do
		says installed dkms status -m underpass -k "$kernel"
		says DKMS modinfo -k "$kernel" -F signer underpass
		says "$kernel" modinfo -k "$kernel" -F vermagic underpass
	done
}

nothing_is_accelerated_unasked() {
	systemctl -q is-active underpass
	underpass doctor
	says "No process that you may see is attached" underpass status
	(($(metric module_up) == 1 && $(metric arena_used_bytes) == 0))
	says ready journalctl -u underpass -p info
}

the_manual_is_there() {
	says --cgroup man underpass-attach
	# shellcheck disable=SC2016 # The inner shell expands it.
	says attach bash -c '. /usr/share/bash-completion/completions/underpass
		COMP_WORDS=(underpass att) COMP_CWORD=1; _underpass underpass att underpass
		echo "${COMPREPLY[@]}"'
	[[ -s /usr/share/doc/underpass/operating.md ]]
}

unknown_units_are_explained() {
	says "systemd knows no unit rediss.service" underpass attach --unit rediss
	says "runs no processes" underpass attach --unit multi-user.target
}

attaches_under_load() {
	await systemctl -q is-active underpass
	await systemctl -q is-active redis-server
	property redis-server MainPID >redis.pid
	start_load
	await says key: redis-cli randomkey
	# With one client Redis sleeps between requests, and its cold paths would not pay.
	systemd-run -q --unit=clients redis-benchmark -l -c 50 -t ping_inline
	underpass attach --unit redis-server "${told[@]}"
	await exceeds bypassed_total 5000
	underpass status --sites | sed 's/^/figure: /'
	systemctl stop clients
}

# Emulated time decides the verdicts, so this checks only that there are sites and a verdict.
estimates_and_tries_a_unit() {
	await systemctl -q is-active redis-server
	systemd-run -q --unit=clients redis-benchmark -l -c 50 -t ping_inline
	underpass estimate --unit redis-server --json estimate.json
	grep -q '"syscall"' estimate.json
	underpass trial --unit redis-server --html trial.html | tail -n 1 | tee verdict
	grep -Eq '^(gain|loss|unclear)' verdict
	grep -q redis-server.service trial.html
	systemctl stop clients
}

detaches_by_another_name() {
	says "Detached unit redis-server.service" underpass detach --unit redis
	await fails exceeds arena_used_bytes 0
}

a_bad_rule_fails_the_reload() {
	cp $rules rules.clean
	printf '[[attach]]\nunti = "redis-server"\n' >>$rules
	fails systemctl reload underpass
	await says "line $(wc -l <$rules), unti" journalctl -u underpass -p warning
	sed -i s/unti/unit/ $rules
	echo "transition_ns = $DEAR_NS" >>$rules
	systemctl reload underpass
	is_accelerated
}

as_redis() {
	setpriv --reuid redis --regid redis --clear-groups "$@"
}

publishes_a_program_and_a_library() {
	cat >>$rules <<-EOF
		[[anycall]]
		builtin = "anycall-du"
		users = ["redis"]
		[[safecall]]
		file = "/usr/lib/underpass/kv.safe"
		users = ["redis"]
	EOF
	systemctl reload underpass
	await says "loaded as kv" underpass status
	fails says cap_sys_module property underpass CapabilityBoundingSet
	cd /
	[[ $(as_redis anycall-du --require -s /usr/share/man) == "$(du -s /usr/share/man)" ]]
	as_redis underpass-kv set colour blue
	systemctl restart underpass
	[[ $(as_redis underpass-kv get colour) == blue ]]
}

the_sdks_work() {
	local examples=/usr/share/doc/underpass-dev/examples
	underpass safecall build $examples/safecall/tickets.c -o tickets.safe
	cp -r $examples/anycall .
	cd anycall
	underpass anycall build sizes.c
	# shellcheck disable=SC2046 # Each word is an option.
	cc -o sizes sizes_main.c sizes.c $(pkg-config --cflags --libs anycall)
	underpass anycall load sizes.bpf.o
	[[ $(./sizes sizes.c 2>&1) == "$(stat -c %s sizes.c) bytes, 0 failures" ]]
	underpass anycall unload sizes
}

no_request_failed() {
	stop_load
	[[ $(property redis-server MainPID) == "$(cat redis.pid)" ]]
}

a_rule_holds_after_a_reboot() {
	await systemctl -q is-active underpass
	await systemctl -q is-active redis-server
	await exceeds threads 0
	says "loaded as kv" underpass status
	cp rules.clean $rules
	systemctl reload underpass
	await says "No process" underpass status
}

survives_a_kill() {
	local old
	old=$(property underpass MainPID)
	kill -KILL "$old"
	await has_new_daemon "$old"
	is_accelerated
}

survives_a_restart() {
	systemctl restart underpass
	is_accelerated
}

the_watchdog_ends_a_hang() {
	local old
	old=$(property underpass MainPID)
	kill -STOP "$old"
	await has_new_daemon "$old"
	says "Watchdog timeout" journalctl -u underpass
	is_accelerated
}

survives_an_upgrade() {
	local old module
	old=$(property underpass MainPID) module=$(stat -c %i /sys/module/underpass)
	install_from upgrades
	has_new_daemon "$old"
	[[ $(stat -c %i /sys/module/underpass) != "$module" ]]
	is_accelerated
}

off_works_with_and_without_the_daemon() {
	underpass off
	await fails exceeds arena_used_bytes 0
	underpass on
	is_accelerated
	kill -STOP "$(property underpass MainPID)"
	underpass off
	systemctl kill -s KILL underpass
	systemctl stop underpass
	underpass off
	systemctl start underpass
	says "Switched off" underpass status
	underpass on
	is_accelerated
}

prometheus_has_it() {
	curl -sfG http://127.0.0.1:9090/api/v1/query --data-urlencode \
		'query=underpass_bypassed_total{target="redis-server.service"} > 0' | grep -q '"value"'
}

prometheus_scrapes_it() {
	curl -sf http://127.0.0.1:9877/metrics | promtool check metrics
	cat >/etc/prometheus/prometheus.yml <<-EOF
		scrape_configs:
		  - job_name: underpass
		    scrape_interval: 5s
		    static_configs:
		      - targets: ["127.0.0.1:9877"]
	EOF
	systemctl start prometheus
	await prometheus_has_it
	systemctl stop prometheus
}

bypassed_during() {
	local before
	before=$(metric bypassed_total)
	"$@"
	sleep 1
	echo $(($(metric bypassed_total) - before))
}

# bypasses_requests N: at least a call for each, beyond what Redis's timer has bypassed in as long.
bypasses_requests() {
	local start=$SECONDS busy quiet
	busy=$(bypassed_during ./load.py "$1")
	quiet=$(bypassed_during sleep $((SECONDS - start)))
	echo "figure: $busy calls bypassed during $1 requests, and $quiet in a longer time without any"
	((busy - quiet >= $1))
}

starts_warm() {
	local before
	# The profiles must come from the disk, and the keys are not wanted any more.
	redis-cli flushall
	systemctl restart underpass
	systemctl stop redis-server
	await fails exceeds threads 0
	before=$(metric warm_sites_total)
	systemctl start redis-server
	bypasses_requests 100
	says "from a stored profile" underpass status --sites
	exceeds warm_sites_total "$before"
}

# Redis stays attached, and its timer keeps making calls.
idles() {
	local before used seconds=180
	sleep 30
	before=$(property underpass CPUUsageNSec)
	sleep $seconds
	used=$(($(property underpass CPUUsageNSec) - before))
	echo "figure: $((used / 1000)) us of CPU time in $seconds s"
	((used < seconds * 1000000))
	bypasses_requests 400
}

purging_leaves_nothing() {
	# The check before this one has just restarted the daemon.
	is_accelerated
	bypasses_requests 400
	apt-get purge -y underpass underpass-dkms underpass-dev
	[[ ! -e /sys/module/underpass && ! -e /dev/underpass ]]
	fails pgrep -x underpass
	says not-found property underpass LoadState
	files | diff files.before -
	says PONG redis-cli ping
}

case $(</proc/cmdline) in
*stage=install*)
	checks=(
		packages_install dkms_built_for_both_kernels nothing_is_accelerated_unasked
		the_manual_is_there the_sdks_work unknown_units_are_explained
	)
	;;
*stage=attach*)
	checks=(
		estimates_and_tries_a_unit attaches_under_load detaches_by_another_name
		a_bad_rule_fails_the_reload no_request_failed publishes_a_program_and_a_library
	)
	;;
*stage=operate*)
	told=(--transition-ns "$DEAR_NS")
	checks=(
		a_rule_holds_after_a_reboot attaches_under_load survives_a_kill survives_a_restart
		the_watchdog_ends_a_hang survives_an_upgrade dkms_built_for_both_kernels
		off_works_with_and_without_the_daemon prometheus_scrapes_it no_request_failed
		starts_warm idles publishes_a_program_and_a_library purging_leaves_nothing
	)
	;;
esac

if [[ -d prebuilt ]]; then
	# shellcheck disable=SC2016 # DKMS expands it.
	echo 'MAKE[0]="cp /root/prebuilt/$kernelver.ko underpass.ko"' >/etc/dkms/underpass.conf
fi
run_checks "${checks[@]}"
