#!/bin/bash
# Boots with Secure Boot once for each stage of guest.sh, and once to enrol DKMS's key in MokManager.
set -euo pipefail
cd "$(dirname "$0")/../.."

image=$(tests/secure-boot/image.sh)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
logs=target/secure-boot
password=underpass-mok

# The firmware's variables start with Microsoft's keys, and last from boot to boot.
cp /usr/share/OVMF/OVMF_VARS_4M.ms.fd "$work/variables.fd"
cp --sparse=always "$image/disk.raw" "$work"
mkdir -p "$work"/esp/EFI/{BOOT,debian}
cp "$image"/vmlinuz-* "$work/esp/vmlinuz"
echo $password >"$work/password"
/sbin/debugfs -w -f - "$work/disk.raw" &>/dev/null <<-EOF
	dump /usr/lib/shim/shimx64.efi.signed $work/esp/EFI/BOOT/BOOTX64.EFI
	dump /usr/lib/shim/mmx64.efi.signed $work/esp/EFI/BOOT/mmx64.efi
	dump /usr/lib/grub/x86_64-efi-signed/grubx64.efi.signed $work/esp/EFI/BOOT/grubx64.efi
	write tests/secure-boot/guest.sh guest.sh
	cd /root
	write tests/package/checks.sh checks.sh
	write $work/password password
EOF

# boot STAGE [OPTION OF CONSOLE.PY]...
boot() {
	local arguments=(
		root=/dev/nvme0n1 rw console=ttyS0 quiet "stage=$1" pti=off panic=-1 oops=panic panic_on_warn=1
		no_timer_check tsc=reliable cryptomgr.notests
		systemd.run=/guest.sh systemd.run_success_action=reboot systemd.run_failure_action=reboot
		systemd.unit=multi-user.target systemd.wants=kernel-command-line.service
	)
	printf 'linux /vmlinuz %s\nboot\n' "${arguments[*]}" >"$work/esp/EFI/debian/grub.cfg"
	tests/secure-boot/console.py "${@:2}" -- timeout --foreground 600 \
		qemu-system-x86_64 -nodefaults -no-user-config -no-reboot -display none \
		-accel tcg -cpu max -smp 1 -m 1024 \
		-machine q35,smm=on -global driver=cfi.pflash01,property=secure,value=on \
		-drive if=pflash,format=raw,readonly=on,file=/usr/share/OVMF/OVMF_CODE_4M.secboot.fd \
		-drive "if=pflash,format=raw,file=$work/variables.fd" \
		-drive "file=fat:$work/esp,id=esp,if=none,format=raw,readonly=on" \
		-device virtio-blk-pci,drive=esp,bootindex=0 \
		-drive "file=$work/disk.raw,id=disk,if=none,format=raw,cache=unsafe" \
		-device nvme,drive=disk,serial=disk \
		-serial stdio -serial "file:$logs/$1.log" >"$logs/$1.console"
}

unfinished() {
	echo "The guest did not finish; its console is in $logs/$1.console"
	return 1
}

stage() {
	local status=0
	echo "Booting to the stage '$1'"
	: >"$logs/$1.log"
	boot "$1" || status=$?
	# The firmware writes to this port too.
	sed -i '1,/^started$/d' "$logs/$1.log"
	cat "$logs/$1.log"
	passed=$((passed + $(grep -c '^ok ' "$logs/$1.log" || true)))
	{ ((status == 0)) && grep -qx finished "$logs/$1.log"; } || unfinished "$1" || return
	! grep -q '^FAILED ' "$logs/$1.log"
}

enrol() {
	echo "Booting to MokManager"
	boot enrol --enrol $password || unfinished enrol || return
	echo "ok     mokmanager_takes_the_key"
	passed=$((passed + 1))
}

passed=0 failed=0
stage before && stage unattended && enrol && stage after || failed=1
echo "$passed passed, $failed failed"
((failed == 0))
