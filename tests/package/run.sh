#!/bin/bash
# Boots a Debian disk image with systemd once for each stage of guest.sh.
#
# usage: run.sh [--prebuilt]
#
# With --prebuilt, DKMS copies the lab's modules instead of compiling under emulation. That is for
# working on the other checks.
set -euo pipefail
cd "$(dirname "$0")/../.."

image=$(tests/package/image.sh)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
payload=$work/payload
logs=target/package
mkdir -p "$payload"/{debs,upgrades} $logs

# The same package under a later version.
repack() {
	local version
	version=$(dpkg-deb -f "$1" Version)
	rm -rf "$work/unpacked"
	dpkg-deb -R "$1" "$work/unpacked"
	sed -i -E "/^(Version|Depends):/s/${version//./\\.}/&+upgrade/" "$work/unpacked/DEBIAN/control"
	dpkg-deb --root-owner-group -Znone -b "$work/unpacked" "$payload/upgrades" >/dev/null
}

# boot STAGE SERIES ISOLATION
boot() {
	local arguments=(
		root=/dev/nvme0n1 rw console=ttyS0 quiet "stage=$1" "pti=$3" panic=-1 oops=panic panic_on_warn=1
		no_timer_check tsc=reliable cryptomgr.notests
		systemd.run=/guest.sh systemd.run_success_action=poweroff systemd.run_failure_action=poweroff
		systemd.unit=multi-user.target systemd.wants=kernel-command-line.service
	)
	timeout 7200 qemu-system-x86_64 -nodefaults -no-user-config -no-reboot -display none \
		-accel tcg -cpu max -smp "${CPUS:-2}" -m 2048 \
		-kernel "$image/vmlinuz-$2".* -append "${arguments[*]}" \
		-drive "file=$work/disk.raw,id=disk,if=none,format=raw,cache=unsafe" \
		-device nvme,drive=disk,serial=disk \
		-serial "file:$logs/$1.console" -serial stdio </dev/null | tee "$logs/$1.log"
}

cp target/deb/*.deb "$payload/debs"
for package in target/deb/*.deb; do
	repack "$package"
done
cp tests/package/{checks.sh,load.py} "$payload"
if [[ ${1:-} == --prebuilt ]]; then
	mkdir "$payload/prebuilt"
	for series in 6.1 6.12; do
		module=$(target/release/underpass vm --kernel $series --prepare)
		kernel=("$image/vmlinuz-$series".*)
		cp "$module" "$payload/prebuilt/${kernel[0]##*/vmlinuz-}.ko"
	done
fi
tar -cf "$work/payload.tar" -C "$payload" .
cp --sparse=always "$image/disk.raw" "$work"
printf 'write %s %s\n' "$work/payload.tar" payload.tar tests/package/guest.sh guest.sh |
	/sbin/debugfs -w -f - "$work/disk.raw" &>/dev/null

# Each stage builds on those before it.
stage() {
	echo "Booting $2 to $1, with isolation $3"
	boot "$@" || true
	passed=$((passed + $(grep -c '^ok ' "$logs/$1.log" || true)))
	if ! grep -qx finished "$logs/$1.log" || grep -q 'Kernel panic' "$logs/$1.console"; then
		echo "The guest did not finish; its console is in $logs/$1.console"
		return 1
	fi
	! grep -q '^FAILED ' "$logs/$1.log"
}

passed=0 failed=0
stage install 6.1 off && stage attach 6.1 on && stage operate 6.12 off || failed=1
echo "$passed passed, $failed failed"
((failed == 0))
