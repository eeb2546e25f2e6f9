#!/bin/bash
# Boots a Debian disk image with systemd twice, on 6.1 and on 6.12, and runs guest.sh in it.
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

boot() {
	local arguments=(
		root=/dev/nvme0n1 rw console=ttyS0 quiet pti=off panic=-1 oops=panic panic_on_warn=1
		no_timer_check tsc=reliable cryptomgr.notests
		systemd.run=/guest.sh systemd.run_success_action=poweroff systemd.run_failure_action=poweroff
		systemd.unit=multi-user.target systemd.wants=kernel-command-line.service
	)
	timeout 7200 qemu-system-x86_64 -nodefaults -no-user-config -no-reboot -display none \
		-accel tcg -cpu max -smp "${CPUS:-2}" -m 2048 \
		-kernel "$image/vmlinuz-$1".* -append "${arguments[*]}" \
		-drive "file=$work/disk.raw,id=disk,if=none,format=raw,cache=unsafe" \
		-device nvme,drive=disk,serial=disk \
		-serial "file:$logs/$1.console" -serial stdio </dev/null | tee "$logs/$1.log"
}

cp target/deb/*.deb "$payload/debs"
for package in target/deb/*.deb; do
	repack "$package"
done
cp tests/package/load.py "$payload"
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

passed=0 failed=0
for series in 6.1 6.12; do
	echo "Booting $series"
	boot "$series" || true
	passed=$((passed + $(grep -c '^ok ' "$logs/$series.log" || true)))
	failed=$((failed + $(grep -c '^FAILED ' "$logs/$series.log" || true)))
	if ! grep -qx finished "$logs/$series.log" || grep -q 'Kernel panic' "$logs/$series.console"; then
		echo "The guest did not finish; its console is in $logs/$series.console"
		failed=$((failed + 1))
		break
	fi
done
echo "$passed passed, $failed failed"
((failed == 0))
